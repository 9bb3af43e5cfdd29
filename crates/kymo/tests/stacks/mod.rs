//! Sampling: how often, whether the stacks are whole, and whether their frames get the right names.

mod loading;
mod names;
mod sampling;
mod symbols;
mod unwinding;
