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

# `server NAME COMMAND [LOAD]`. A service has been up for a while when its users look at it.
server() {
    echo "== $1, at $(cut -d " " -f 1 /proc/uptime) s"
    sh -c "${3:-}" > /dev/null 2>&1 &
    phaseprof record -F 99 -o "$1.pb" -- sh -c "$2"
    kill $! 2> /dev/null
}

servers() {
    export PATH="$PATH:$(echo /usr/lib/postgresql/*/bin)" PGHOST=/tmp PGUSER=nobody PGDATABASE=postgres
    nobody='setpriv --reuid 65534 --regid 65534 --clear-groups'
    server postgresql "cd /tmp; $nobody initdb -N data > /dev/null; $nobody pg_ctl -sD data -l log -o '-k /tmp' start
        pgbench -qi 2> /dev/null; pgbench -c 2 -T 8 > /dev/null; $nobody pg_ctl -sD data stop"
    server python "python3 -m compileall -qf /usr/lib/python3.*/asyncio /usr/lib/python3.*/email
        python3 -m timeit -n 3000 -s 'import json, re' 're.findall(\"[0-9]+\", json.dumps([[n / 3] for n in range(50)]))'"
    requests='until wrk -t1 -c4 -d30s http://127.0.0.1:8080/; do sleep 1; done'
    server java "$(java 25) shop.Server 8080 25" "$requests"
    server node "node $sources/node/server.js 8080 20" "$requests"
}

java() {
    echo "/usr/lib/jvm/java-$1-openjdk-arm64/bin/java -XX:-UsePerfData -Dfile.encoding=UTF-8 -cp /opt/java"
}

# `told NAME FIRST COMMAND…` records commands that print their own callers, once the profiler knows the runtime.
told() {
    name=$1 script="$2 > /dev/null; kernels idle \$PPID"
    shift 2
    for command; do script="$script; $command"; done
    record "$name" --ordered -- sh -c "{ $script; } > $name.txt"
}

jits() {
    for version in 17 21 25; do
        java="$(java $version) -Djava.library.path=/opt/java -Dmillis=1000 -XX:CompileCommand=quiet"
        for method in work tell; do java="$java -XX:CompileCommand=dontinline,shop.Chains::$method"; done
        [ $version = 17 ] && java="$older $java" virtual= || virtual=virtual
        told java$version "$java shop.Chains plain" "$java -Xint shop.Chains plain native" \
            "$java -XX:TieredStopAtLevel=1 shop.Chains plain dispatched native" \
            "$java -Xbatch shop.Chains plain dispatched deep thrown intrinsic deoptimized native $virtual"
    done
    node="env ADD_ON=/opt/add_on.node node"
    chains=$sources/node/chains.js
    told node20 "$node $chains plain" "$node --no-opt --no-sparkplug $chains constructed generated" \
        "$node --no-opt --always-sparkplug $chains constructed" \
        "$node $chains plain constructed deep sorted generated thrown matched native allocating"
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
