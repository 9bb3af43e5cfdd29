! Valid in fixed form and in free form.
      program labels
      implicit none
      include 'libfcollector.h'
      character(len=40) label
      label = ' padded label'
      call collector_sample(label)
      call collector_pause()
      call collector_resume()
      call collector_sample('last')
      call collector_terminate_expt()
      call collector_sample('too late')
      print *, 'finished'
      end
