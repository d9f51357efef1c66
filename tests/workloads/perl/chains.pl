# Runs the cases that its arguments name, and prints for each when it ran, and the callers of `work`.
use v5.36;
use JSON::PP;
use List::Util qw(first);
use Time::HiRes qw(clock_gettime CLOCK_MONOTONIC);
use threads;

our ($tells, @callers);

sub now { int(clock_gettime(CLOCK_MONOTONIC) * 1e9) }

sub work ($x) {
    # Each entry has a sub, and the place of the call to it.
    @callers = map { [(caller $_ + 1)[3] // "(main)", (caller $_)[1, 2]] } grep { caller $_ } 0 .. 200 if $tells;
    $x = ($x * 31 + $_) & 0xffff for 1 .. 2000;
    return $x;
}

package Shop::Cart {
    sub total ($class, $x) { checkout($x) + 1 }

    sub checkout ($x) {
        $x += 2;
        for my $once (1) { $x = main::work($x) + 1 }
        return $x;
    }
    sub TIESCALAR { bless [] }
    sub FETCH { eval { checkout(1) } }
}

sub deep ($x, $depth) { $depth ? deep($x, $depth - 1) + 1 : Shop::Cart->total($x) }
sub by_total { Shop::Cart->total(1) <=> 0 }

my %cases = (
    plain => sub ($x) { Shop::Cart->total($x) },
    deep => sub ($x) { deep($x, 90) },
    sorted => sub ($x) { (sort { Shop::Cart->total($a) <=> $b } $x, 2)[0] },
    compared => sub ($x) { (sort by_total $x, 2)[0] },
    native => sub ($x) { first { Shop::Cart->total($_) } $x },
    tied => sub ($x) { tie my $price, "Shop::Cart"; $price + 0 },
    evaluated => sub ($x) { eval qq(#line 500 "$0"\n eval { Shop::Cart->total(\$x) }) },
    waiting => sub ($x) { select undef, undef, undef, 0.02; Shop::Cart->total($x) },
);

sub measure ($name, $body) {
    my ($start, $x) = (now, 0);
    my $end = $start;
    until ($tells) {
        $end - $start > 4e8 ? ($tells = 1) : ($end = now);
        $x = $body->($x);
    }
    $tells = 0;
    say encode_json { case => $name, pid => 0 + $$, start_ns => $start, end_ns => $end, callers => \@callers };
}

# The profiler gets to know the runtime meanwhile.
for (my $start = now; now() - $start < 4e8;) { }
for my $name (@ARGV) {
    if ($name eq "thread") { threads->create(\&measure, $name, $cases{plain})->join } else { measure($name, $cases{$name}) }
}
