module phaseprof

go 1.20
