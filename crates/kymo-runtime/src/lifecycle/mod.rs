//! Follows the process through its life, and tells the recorder and the sources.

mod archive;
mod children;
mod control;
mod credentials;
mod environment;
mod exec;
mod exit;
mod exports;
mod fork;
mod helper;
mod libraries;
mod relay;
mod sanitizers;
mod start;
mod thread_creation;
mod threads;
