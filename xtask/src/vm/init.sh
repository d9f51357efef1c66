#!/bin/busybox sh
# The guest's first process. It records the cases that checks.rs reads, and sends them to the host.
/bin/busybox --install -s /bin
export PATH=/bin
mkdir -p /proc /sys /dev /tmp /out
mount -t proc none /proc
mount -t sysfs none /sys
mount -t devtmpfs none /dev
cd /out || exit
exec > log 2>&1

record() {
    name=$1
    shift
    echo "== $name"
    phaseprof record -F 299 -o "$name.pb" "$@"
}
cpu1=/sys/devices/system/cpu/cpu1/online

phaseprof doctor
record phases -- annotated phases
record activities -- annotated activities
unshare -pf --mount-proc phaseprof record -F 299 -o namespace.pb -a -- steps fork spin=1000

printf '[[type]]\nname = "probed"\nmatch.exe = "*/steps"\n[[type.phase]]\nname = "spinning"\nfunction = "spin"\n' > /probed.toml
record probed --config /probed.toml -- steps spin=500
record off_cpu --off-cpu -- scheduling calls unix
phaseprof stats --format json -- scheduling calls unix | tail -n 1 > calls.json
phaseprof stats --format json -- scheduling bursts | tail -n 1 > bursts.json

insmod /brd.ko rd_nr=1 rd_size=65536
record module -- dd if=/dev/zero of=/dev/ram0 bs=1M count=64 conv=fsync
# A program of the profiler's own searches the environment at each exec.
record bpf -- sh -c 'export $(seq 4000 | sed "s/.*/V&=/"); for _ in $(seq 60); do /bin/steps; done'

for level in 1 2; do
    echo $level > /proc/sys/kernel/kptr_restrict
    record restricted$level -- gnu-dd if=/dev/urandom of=/dev/null bs=1M count=20
done
echo 0 > /proc/sys/kernel/kptr_restrict

# The profiler looks for new CPUs every two seconds.
echo 0 > $cpu1
record late_cpu -- sh -c "echo 1 > $cpu1; sleep 5; taskset 2 steps spin=1000"
record returning_cpu -- sh -c "echo 0 > $cpu1; echo 1 > $cpu1; sleep 5; taskset 2 steps spin=1000"

# With this limit the kernel allows one sample for each of its own ticks. It can be set only while the
# kernel would lower it by itself.
phaseprof record -F 1999 -o throttled.pb -- sh -c 'cd /proc/sys/kernel
    echo 99 > perf_cpu_time_max_percent; echo 100 > perf_event_max_sample_rate; steps spin=500'

cd / && tar cz out | base64 > /dev/ttyS1
poweroff -f
