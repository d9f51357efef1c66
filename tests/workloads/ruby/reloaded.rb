# Classes come and go, so that new code takes the places of old. `via_N` calls only `KindN#run`, of `kindN.rb`.
3.times { |n| eval "def via_#{n}(it) = it.run" }

def now = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID)

def round(n, collections)
  eval("class Kind#{n}; def run; i = 0; nil while (i += 1) < 300_000; end; end", TOPLEVEL_BINDING, "kind#{n}.rb")
  collections.times { GC.start(full_mark: false) }
  send("via_#{n}", Object.send(:remove_const, "Kind#{n}").new)
end

until now > 3
  round(rand(3), [0, 4].sample)
  GC.start
end
