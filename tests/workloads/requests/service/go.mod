module app

go 1.20

require phaseprof v0.0.0

replace phaseprof => ../../../../profiler-sdk/go
