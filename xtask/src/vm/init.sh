#!/bin/sh
# The guest's first process. It runs the functions that $SUITES names, and sends what they leave in
# /out to the host, where checks/ reads it.
export PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin
mkdir -p /out
mount -t proc none /proc
mount -t sysfs none /sys
mount -t devtmpfs none /dev
cd /out || exit

cgroups=/sys/fs/cgroup
service=system.slice/web.service
container=docker/c0ffee00c0ffee00c0ffee00c0ffee00c0ffee00c0ffee00c0ffee00c0ffee00
cpu1=/sys/devices/system/cpu/cpu1/online

cat > /types.toml << 'END'
[[type]]
name = "web"
match.cgroup = "*/web.service"
[[type]]
name = "boxed"
match.cgroup = "/docker/*"
[[type]]
name = "probed"
match.exe = "/usr/local/bin/kernels"
phase = [{ name = "deep", function = "deep_leaf" }, { name = "handling", function = "handler" }]
END

# `within FOLDER… -- COMMAND` runs a command in these cgroups.
cat > /usr/local/bin/within << 'END'
#!/bin/sh
until [ "$1" = -- ]; do echo 0 > "$1/cgroup.procs"; shift; done
shift
exec "$@"
END
chmod +x /usr/local/bin/within

# An emulated profiler takes seconds to get to know Python, and needs a living process for that.
cat > /opt/meet.py << 'END'
import posix, sys
for _ in range(3):
    sum(range(500_000))
    posix.system("kernels idle " + sys.argv[1])
END

record() {
    name=$1
    shift
    echo "== $name, at $(cut -d " " -f 1 /proc/uptime) s"
    phaseprof record -F 299 -o "$name.pb" "$@"
}

# The words for a script in which the profiler is stopped, so that /proc cannot tell it of the processes.
unseen() {
    echo "kill -STOP \$PPID; $1; kill -CONT \$PPID"
}

mount_v1() {
    mountpoint -q $cgroups && return
    mount -t tmpfs none $cgroups
    mkdir $cgroups/systemd $cgroups/cpu,cpuacct
    ln -s cpu,cpuacct $cgroups/cpu
    mount -t cgroup -o none,name=systemd none $cgroups/systemd
    mount -t cgroup -o cpu,cpuacct none $cgroups/cpu,cpuacct
    mkdir -p $cgroups/systemd/$service $cgroups/systemd/$container $cgroups/cpu/$container
}

load() {
    mount_v1
    phaseprof doctor > doctor.txt
    # The rate is refused too, but only after the kernel has been checked.
    on_6_2='as_kernel 6.2.16 phaseprof record -F 99999999 -- true'
    $on_6_2 2> deadlock.txt
    PHASEPROF_KERNEL_HAS_USERCOPY_FIX=1 $on_6_2 2> backported.txt
}

programs() {
    mount_v1
    record programs --config /types.toml -- sh -c "
        kernels stacks \$PPID
        $(unseen "within $cgroups/systemd/$service -- steps spin=100
                  within $cgroups/cpu/$container -- steps spin=100")
        sleep 1; taskset 1 kernels flood \$PPID; taskset 1 true"
    record annotated --off-cpu --tasks -- sh -c 'python3 -S /opt/meet.py $PPID; annotated phases; annotated activities
        scheduling calls unix; kernels idle $PPID; python3 -S /opt/chain.py'
    record memory --memory --heap --heap-budget 100% -- known 20
    phaseprof stats --format json -- scheduling calls unix | tail -n 1 > calls.json
    phaseprof stats --format json -- scheduling bursts | tail -n 1 > bursts.json
    compaction
    pause=/sys/kernel/mm/transparent_hugepage/khugepaged/scan_sleep_millisecs
    echo 50 > $pause
    record merged --memory -- sh -c 'merged > merged.txt'
    echo 10000 > $pause
}

compaction() {
    # Compaction cannot use the free pages that each CPU keeps for itself. Linux 5.10 keeps few anyway.
    echo 100000 2> /dev/null > /proc/sys/vm/percpu_pagelist_high_fraction
    compact='echo 1 > /proc/sys/vm/compact_memory'
    # It fills the highest holes with the lowest pages, so it takes a few rounds to get to the program's.
    compacted "$compact" > /dev/null
    for _ in $(seq 8); do
        rm -f compacted.pb
        record compacted --memory -- sh -c "compacted '$compact' > moved.txt"
        [ "$(cat moved.txt)" -lt 30 ] || break
    done
}

host() {
    unshare -pf --mount-proc phaseprof record -F 299 --ring-size 64MiB -o namespace.pb -a -- \
        steps fork spin=1000
    host_cgroups

    busybox insmod /brd.ko rd_nr=1 rd_size=65536
    # A program of the profiler's own searches the environment at each exec.
    record kernel_code -- sh -c 'dd if=/dev/zero of=/dev/ram0 bs=1M count=32 conv=fsync
        export $(seq 4000 | sed "s/.*/V&=/"); for _ in $(seq 30); do steps; done'

    for level in 1 2; do
        echo $level > /proc/sys/kernel/kptr_restrict
        record restricted$level -- dd if=/dev/urandom of=/dev/null bs=1M count=16
    done
    echo 0 > /proc/sys/kernel/kptr_restrict

    # The profiler looks for new CPUs every two seconds, once it has caught up.
    on_cpu1='kernels idle $PPID; sleep 5; kernels idle $PPID; taskset 2 steps spin=1000'
    echo 0 > $cpu1
    record late_cpu -- sh -c "echo 1 > $cpu1; $on_cpu1"
    record returning_cpu -- sh -c "echo 0 > $cpu1; echo 1 > $cpu1; $on_cpu1"

    # With this limit the kernel allows one sample for each of its own ticks. It can be set only while the
    # kernel would lower it by itself.
    phaseprof record -F 1999 -o throttled.pb -- sh -c 'cd /proc/sys/kernel
        echo 99 > perf_cpu_time_max_percent; echo 100 > perf_event_max_sample_rate; steps spin=500'
}

host_cgroups() {
    # An older runtime leaves its containers in its own service's cgroup in the unified hierarchy.
    mount_v1
    mkdir $cgroups/unified
    mount -t cgroup2 none $cgroups/unified
    runtime=$cgroups/unified/system.slice/containerd.service
    mkdir -p $cgroups/unified/$service $cgroups/unified/$container $runtime
    record hybrid --config /types.toml -- sh -c "$(unseen "
        within $cgroups/unified/$service -- steps spin=100
        within $runtime $cgroups/systemd/$container -- steps spin=100")"

    # The profiler is in a container, as in a pod that shares the host's processes. The service is there
    # before it.
    umount -R $cgroups
    mount -t cgroup2 none $cgroups
    mkdir -p $cgroups/pods/profiler
    mkfifo /go
    within $cgroups/$service -- steps wait spin=300 <> /go &
    within $cgroups/pods/profiler -- unshare --cgroup --mount sh -c \
        "umount $cgroups && mount -t cgroup2 none $cgroups"' && exec "$@"' - \
        phaseprof record -F 299 -o cgroup_namespace.pb -a --config /types.toml -- sh -c "
            kernels idle \$PPID; echo > /go; sleep 1
            $(unseen "within /proc/1/root$cgroups/$container -- steps spin=100")"
    wait
}

status_has() {
    phaseprof status --format json | tee status.json | tr -d ' \n' | grep -q "$1"
}

# An agent that stops waits only a moment for its receivers, and an emulated collector may need longer.
stop_when_delivered() {
    sleep 4
    for _ in $(seq 60); do status_has '"waiting":0' && break; sleep 1; done
    kill "$1"
    wait "$1"
}

service() {
    busybox ip link set lo up
    url=http://127.0.0.1:4242
    cat >> /etc/phaseprof/agent.toml << END
[[upload]]
url = "$url"
[[type]]
name = "worker"
match = { exe = "/opt/nginx/sbin/nginx", cmdline_regex = '^nginx: worker' }
phase = [{ name = "working", function = "ngx_worker_process_cycle" }]
[[type]]
name = "master"
match = { exe = "/opt/nginx/sbin/nginx" }
phase = [{ name = "configuring", function = "ngx_init_cycle" }]
END
    # An emulated agent would be over its budget, and could not keep up with every service.
    sed -i '/^rule_sets/d; /^environment_attributes/d' /etc/phaseprof/agent.toml
    sed -i 's/^batch_interval.*/batch_interval = "2s"/; s/^cpu_budget.*/cpu_budget = "100%"/' \
        /etc/phaseprof/agent.toml
    phaseprof collect --store /tmp/phaseprof.db &
    collector=$!
    for _ in $(seq 60); do phaseprof report $url > /dev/null 2>&1 && break; sleep 1; done
    phaseprof agent --config /etc/phaseprof/agent.toml &
    agent=$!
    for _ in $(seq 120); do phaseprof status > /dev/null 2>&1 && break; sleep 1; done
    /opt/nginx/sbin/nginx -p /opt/nginx -c nginx.conf -e stderr &
    nginx=$!
    # A worker has its master's type until the agent has read its new title.
    for _ in $(seq 30); do
        status_has '"worker":{[^}]*"processes":2' && break
        sleep 1
    done
    # Hosts differ in how much work makes enough samples.
    for _ in $(seq 30); do
        for _ in $(seq 20); do
            busybox wget -q -O /dev/null --header 'Accept-Encoding: gzip' "$(cat /opt/nginx/url)"
        done
        status_has '"worker":{[^}]*"samples":[0-9]\{3\}' && break
    done
    kill $nginx
    stop_when_delivered $agent
    phaseprof report $url --format json > service.json
    phaseprof export $url --format jsonl > service.jsonl
    kill $collector
}

# A guest that has a whole system has more suites.
[ ! -e /opt/system.sh ] || . /opt/system.sh

# `host` leaves the kernel's settings changed, so it comes last.
for suite in load programs service stacks gdb servers jits scripts fleet host; do
    case $SUITES in *$suite*) $suite ;; esac
done 2>&1 | tee log
dmesg > dmesg.txt
cp /tmp/phaseprof-verifier-* . 2> /dev/null
cd / && tar cz out | base64 > "$RESULTS"
sync
busybox poweroff -f
