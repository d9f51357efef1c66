# Two threads take turns at the interpreter's lock, one waits for a mutex, and one has nothing to do.
DEADLINE = Time.now + 2
PRICES = Mutex.new

def crunch
  10_000.times { |number| number * number } while Time.now < DEADLINE
end

def refresh_prices
  PRICES.synchronize { sleep 0.3 } while Time.now < DEADLINE
end

def wait_for_work(jobs)
  jobs.pop
end

# A profiler learns of the interpreter meanwhile.
10_000.times { |number| number * number } while Time.now < DEADLINE - 1.5
jobs = Queue.new
idler = Thread.new { wait_for_work(jobs) }
(Array.new(2) { Thread.new { crunch } } + Array.new(2) { Thread.new { refresh_prices } }).each(&:join)
jobs << :last
idler.join
