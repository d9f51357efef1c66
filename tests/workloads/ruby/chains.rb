# Runs the cases that its arguments name, and prints for each when it ran, and the callers of `work`.
require "json"

def now = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)

def work(x)
  $callers = caller_locations.map { |it| [it.label, it.path, it.lineno] } if $tells
  i = 0
  x = (x * 31 + i) & 0xffff while (i += 1) < 2000
  x
end

module Priced
  def größe(x) = work(x) + 1
end

class Cart
  include Priced
  def self.total(x) = new.checkout(x) + 1

  def checkout(x)
    x += 2
    größe(x) + 1
  end

  # Its later lines are past the first words of the index.
  class_eval "def long(x)\n#{"x += 1\n" * 300}checkout(x)\nend", __FILE__, 1000
  define_method(:made) { |x| checkout(x) }
end

def deep(x, depth) = depth.zero? ? Cart.total(x) : deep(x, depth - 1) + 1

CASES = {
  "plain" => ->(x) { Cart.total(x) },
  "long" => ->(x) { Cart.new.long(x) },
  "made" => ->(x) { Cart.new.made(x) },
  "sorted" => ->(x) { [x].sort_by { |y| [y].group_by { |z| Cart.total(z) }.size }.first },
  "deep" => ->(x) { deep(x, 150) },
  "raised" => ->(x) { raise Cart.total(x).to_s rescue x },
  "evaluated" => ->(x) { eval("n = 0; x = Cart.total(x) while (n += 1) < 30; x", binding, __FILE__, 500) },
}

def measure(name, body)
  start = stop = now
  x = 0
  until $tells
    stop - start > 400_000_000 ? $tells = true : stop = now
    x = body.call(x)
  end
  $tells = false
  puts JSON.generate(case: name, pid: Process.pid, start_ns: start, end_ns: stop, callers: $callers)
end

# The profiler gets to know the runtime meanwhile.
start = now
nil while now - start < 400_000_000
ARGV.each do |name|
  case name
  when "thread" then Thread.new { measure(name, CASES["plain"]) }.join
  when "fiber" then Fiber.new { measure(name, CASES["plain"]) }.resume
  when "waiting" then measure(name, ->(x) { sleep 0.02; Cart.total(x) })
  else measure(name, CASES.fetch(name))
  end
end
