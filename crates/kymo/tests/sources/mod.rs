//! What kymo records of the other libraries that a program uses.

mod armnn;
mod heap;
mod io;
mod openacc;
mod openmp;
