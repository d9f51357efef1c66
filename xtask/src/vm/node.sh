#!/bin/busybox sh
# The first process of a guest that is a Kubernetes node. Its host is 10.96.0.1, where the API server's
# service belongs, so no kube-proxy is needed.
/bin/busybox --install -s /bin
export PATH=/usr/bin:/bin
mkdir -p /proc /sys /run /tmp /var/log /etc/cni/net.d /volume
mount -t proc none /proc
mount -t sysfs none /sys
mount -t cgroup2 none /sys/fs/cgroup
mount -t tmpfs none /run
mount --make-rshared /
for module in /modules/*; do insmod "$module"; done

hostname localhost
echo '127.0.0.1 localhost' > /etc/hosts
printf 'root:x:0:0::/:\nnobody:x:65534:65534::/:\n' > /etc/passwd
echo 'nameserver 10.96.0.15' > /etc/resolv.conf
tr -d - < /proc/sys/kernel/random/uuid > /etc/machine-id
ip link set lo up
ip link set eth0 up
ip address add 10.96.0.15/24 dev eth0
ip route add default via 10.96.0.1
echo 1 > /proc/sys/net/ipv4/ip_forward
echo 1 > /proc/sys/net/ipv4/conf/eth0/proxy_arp
# The tutorial forwards the host's port to the collector, and that stands for its service.
dnsmasq --no-daemon --no-resolv --local=/svc/ --host-record=phaseprof-collector.phaseprof.svc,10.96.0.1 &

cat > /etc/cni/net.d/pods.conf << 'END'
{ "cniVersion": "1.0.0", "name": "pods", "type": "ptp",
  "ipam": { "type": "host-local", "subnet": "10.96.0.128/25", "routes": [{ "dst": "0.0.0.0/0" }] } }
END
cat > /etc/containerd.toml << 'END'
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "registry.example/pause:1"
cni.bin_dir = "/usr/bin"
END
cat > /etc/kubelet.yaml << 'END'
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
authentication: { anonymous: { enabled: true }, webhook: { enabled: false } }
authorization: { mode: AlwaysAllow }
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
END

chmod 777 /volume
containerd --config /etc/containerd.toml --log-level warn &
until [ -S /run/containerd/containerd.sock ]; do sleep 1; done
for image in /images/*; do ctr -n k8s.io images import "$image"; done
exec kubelet --config /etc/kubelet.yaml --kubeconfig /etc/kubeconfig --node-ip 10.96.0.15
