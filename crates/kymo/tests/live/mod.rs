//! Steering and watching a job while it runs, or after it has hung.

mod ctl;
mod deadlocks;
mod hosts;
mod live_views;
