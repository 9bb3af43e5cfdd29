! The gprofng collector API for Fortran, in fixed or free form.
! Build with the flags of kymo config --fflags and --libs.
      external collector_sample
      external collector_pause
      external collector_resume
      external collector_terminate_expt
