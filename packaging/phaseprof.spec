# `cargo xtask package` defines phaseprof_version, and phaseprof_tree, which has the files.
Name: phaseprof
Version: %{phaseprof_version}
Release: 1
Summary: Always-on sampling profiler, by process type and phase
License: MIT OR Apache-2.0
Recommends: ca-certificates

# The files are packed as they are.
%global __os_install_post %{nil}
%global _build_id_links none

%description
phaseprof samples the stacks of Linux services that are made of many
processes, from their first instruction, and uploads them in batches.

%install
cp -a "%{phaseprof_tree}/." "%{buildroot}"

%post
# rpm would replace an unedited configuration of its own, and so change what is profiled.
if [ "$1" = 1 ] && [ ! -e /etc/phaseprof/agent.toml ] && [ ! -L /etc/phaseprof/agent.toml ]; then
    cp /usr/share/phaseprof/agent.toml /etc/phaseprof/agent.toml
fi
# The service is not enabled: whether to profile a host is its administrator's choice.
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || true
    systemctl try-restart phaseprof.service phaseprof-collector.service || true
fi

%preun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
    systemctl disable --now phaseprof.service phaseprof-collector.service || true
fi

%postun
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || true
fi

%files
%dir /etc/phaseprof
%ghost %config(noreplace) /etc/phaseprof/agent.toml
/usr/bin/phaseprof
/usr/lib/systemd/system/phaseprof.service
/usr/lib/systemd/system/phaseprof-collector.service
/usr/share/bash-completion/completions/phaseprof
/usr/share/fish/vendor_completions.d/phaseprof.fish
/usr/share/zsh/vendor-completions/_phaseprof
/usr/share/doc/phaseprof
/usr/share/phaseprof
/usr/share/man/man1/phaseprof*.1.gz
