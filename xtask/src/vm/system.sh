# The suites of `init.sh` for arm64, where nothing else runs the hard cases and the real programs.
sources=/opt/workloads
mount -t tmpfs none /tmp
mkdir -p /dev/shm /dev/pts
mount -t tmpfs none /dev/shm
busybox ip link set lo up
for folder in proc dev opt tmp; do
    mkdir -p /bookworm/$folder
    mount --rbind /$folder /bookworm/$folder
done
older='chroot /bookworm'

stacks() {
    record stacks_auto -- sh /opt/cases/all.sh
    record stacks_copy --unwind copy -- sh /opt/cases/all.sh
    record stripped -- sh -c '/opt/cases/app_stripped; /opt/cases/app_32_bit'
}

gdb() {
    work='while (1) { %h = map { sprintf("%g", $_ / 7) => 1 } 1..99; @k = sort { $a <=> $b } keys %h }'
    phaseprof record -F 999 --ordered -o gdb.pb -- \
        gdb -nx -batch -x $sources/record/freeze.py --args /usr/bin/perl -e "$work" > gdb.txt
}

record_slowly() {
    name=$1
    shift
    echo "== $name, at $(cut -d " " -f 1 /proc/uptime) s"
    phaseprof record -F 49 --ordered -o "$name.pb" "$@"
}

# An emulated profiler is many seconds behind a JIT, whose names it must read while the process is there.
catch_up='kill -STOP $!; kernels idle $PPID; kernels idle $PPID'

# `under_load NAME COMMAND`, which listens on port 8080.
under_load() {
    mkfifo "/tmp/$1"
    (for _ in 1 2; do
        until wrk -t1 -c4 -d20s --timeout 20s http://127.0.0.1:8080/; do sleep 1; done
        echo > "/tmp/$1"; cat "/tmp/$1"
    done > /dev/null 2>&1 &)
    round="cat /tmp/$1; $catch_up; kill -CONT \$!; echo > /tmp/$1"
    record_slowly "$1" -- sh -c "$2 & $round; $round; kill -KILL \$!"
}

servers() {
    export PATH="$PATH:$(echo /usr/lib/postgresql/*/bin)" PGHOST=/tmp PGUSER=nobody PGDATABASE=postgres
    nobody='setpriv --reuid 65534 --regid 65534 --clear-groups'
    record_slowly postgresql -- sh -c "cd /tmp; $nobody initdb -N data > /dev/null; $nobody pg_ctl -sD data -l log -o '-k /tmp' start
        pgbench -qi 2> /dev/null; pgbench -c 2 -T 8 > /dev/null; $nobody pg_ctl -sD data stop"
    record_slowly python -- sh -c "python3 -S /opt/meet.py \$PPID; python3 -m compileall -qf /usr/lib/python3.*/json
        python3 -m timeit -r 1 -n 8000 -s 'import json, re' 're.findall(\"[0-9]+\", json.dumps([[n / 3] for n in range(50)]))'"
    under_load java "$(java 25) shop.Server 8080 999"
    under_load node "node $sources/node/server.js 8080 999"
}

java() {
    echo "/usr/lib/jvm/java-$1-openjdk-arm64/bin/java -XX:-UsePerfData -Dfile.encoding=UTF-8 -Dstdout.encoding=UTF-8 -cp /opt/java"
}

# `told NAME FIRST COMMAND…` records commands that print their own callers, once the profiler knows the runtime.
told() {
    name=$1 script="$2 > /dev/null; kernels idle \$PPID"
    shift 2
    for command; do script="$script; $command"; done
    record "$name" --ordered -- sh -c "{ $script; } > $name.txt"
}

# `settled NAME COMMAND CASES`. The cases stand between others, whose callers are not kept.
settled() {
    set -- "$1" "$2" "plain plain plain $3" "$(($(echo "$3" | wc -w) + 3))"
    lines() { echo "until [ \$(wc -l < $1.all) -ge $2 ]; do sleep 1; done"; }
    record_slowly "$1" -- sh -c "$2 $3 plain plain > $1.all &
        sleep 1; $(lines "$1" 1); $catch_up; kill -CONT \$!; $(lines "$1" "$4"); $catch_up; kill -KILL \$!"
    sed -n "4,$4p" "$1.all" > "$1.txt"
}

jits() {
    flags="-Djava.library.path=/opt/java -Dmillis=2000 -Dturns=4000 -XX:CompileCommand=quiet"
    for method in work tell; do flags="$flags -XX:CompileCommand=dontinline,shop.Chains::$method"; done
    cases='plain deep thrown deoptimized native'
    settled java17 "$older $(java 17) $flags shop.Chains" "$cases"
    settled java21 "$(java 21) $flags -XX:TieredStopAtLevel=1 shop.Chains" "$cases virtual"
    settled java25 "$(java 25) $flags --enable-native-access=ALL-UNNAMED shop.Chains" "$cases virtual"
    settled node20 "env ADD_ON=/opt/add_on.node MILLIS=2000 node $sources/node/chains.js" \
        'plain constructed deep sorted generated thrown matched native allocating'
}

scripts() {
    ruby="$older ruby3.1 $sources/ruby/chains.rb"
    told ruby "$ruby plain" "$ruby plain long made sorted deep raised evaluated thread fiber"
    php="$older php8.2 -n" chains=$sources/php/chains.php cases='plain mapped magic deep generated fiber'
    jit='-dzend_extension=opcache -dopcache.enable_cli=1 -dopcache.file_update_protection=0 -dopcache.jit_buffer_size=16M'
    told php "$php $chains plain" "$php $chains $cases" "$php $jit -dopcache.jit=tracing $chains $cases"
    perl="$older perl $sources/perl/chains.pl"
    told perl "$perl plain" "$perl plain deep sorted compared native tied evaluated thread"
}

fleet() {
    url=http://127.0.0.1:4242
    cat > /tmp/agent.toml << END
batch_interval = "2s"
cpu_budget = "200%"
upload = [{ url = "$url" }]
type = [{ name = "steps", match.exe = "/usr/local/bin/steps" }]
END
    phaseprof collect --store /tmp/fleet.db &
    collector=$!
    until phaseprof report $url > /dev/null 2>&1; do sleep 1; done
    phaseprof agent --config /tmp/agent.toml &
    agent=$!
    until phaseprof status > /dev/null 2>&1; do sleep 1; done
    steps spin=3000
    stop_when_delivered $agent
    phaseprof export $url --format jsonl > fleet.jsonl
    kill $collector
}
