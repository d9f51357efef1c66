//! What a cgroup's path says about a process.

/// The attributes `cgroup`, `unit` and `container`, where they apply.
pub fn cgroup_attributes(path: &str) -> Vec<(&'static str, String)> {
    if path.is_empty() || path == "/" {
        return Vec::new();
    }
    [("cgroup", Some(path)), ("unit", unit(path)), ("container", container(path))]
        .into_iter()
        .filter_map(|(key, value)| Some((key, value?.to_owned())))
        .collect()
}

pub(super) fn unit(path: &str) -> Option<&str> {
    path.rsplit('/').find(|part| part.ends_with(".service") || part.ends_with(".scope"))
}

pub(super) fn container(path: &str) -> Option<&str> {
    path.rsplit('/').find_map(container_id)
}

/// The innermost unit's name, if that is a service: `getty` for `getty@tty1.service`.
pub(super) fn service(path: &str) -> Option<&str> {
    // A unit outside a container is its runtime's.
    let unit = path.rsplit('/').take_while(|part| container_id(part).is_none()).find_map(unit)?;
    let name = unit.strip_suffix(".service")?.split('@').next()?;
    // `systemd-run` makes up a name for each command, such as `run-u12`.
    let made_up = name.strip_prefix("run-").and_then(|rest| rest.strip_prefix(['r', 'u', 'p']));
    let is_number = |it: &str| it.chars().all(|it| it.is_ascii_hexdigit() || "-i".contains(it));
    Some(name).filter(|_| !made_up.is_some_and(is_number))
}

/// The kubelet names a pod's cgroup `podUID`, or `kubepods-CLASS-podUID.slice` with `_` for `-`.
#[derive(Debug, PartialEq, Eq)]
pub struct PodCgroup<'a> {
    pub uid: String,
    pub container: Option<&'a str>,
}

impl<'a> PodCgroup<'a> {
    /// Takes the outermost pod and container, since a container can make any folders inside its own.
    pub fn of(path: &'a str) -> Option<Self> {
        let mut parts = path[path.find("kubepods")?..].split('/');
        let (part, uid) = parts.find_map(|part| Some((part, pod_uid(part)?)))?;
        let container = container_id(part).or_else(|| container_id(parts.next()?));
        Some(Self { uid: uid.replace('_', "-"), container })
    }
}

fn pod_uid(part: &str) -> Option<&str> {
    let uid = part.split(".slice").next()?.rsplit_once("pod")?.1;
    // A static pod has a hash in place of a UUID.
    let is_allowed = |it: char| it.is_ascii_hexdigit() || "-_".contains(it);
    Some(uid).filter(|uid| [32, 36].contains(&uid.len()) && uid.chars().all(is_allowed))
}

/// Runtimes name a container's cgroup `ID`, `RUNTIME-ID.scope` or `SLICE:RUNTIME:ID`.
fn container_id(part: &str) -> Option<&str> {
    // A monitor's cgroup has its container's id, but the monitor runs outside.
    if part.contains("-conmon-") {
        return None;
    }
    let id = part.trim_end_matches(".scope").rsplit(['-', ':']).next()?;
    let is_id = id.len() == 64 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    if is_id { Some(id) } else { part.strip_prefix("lxc.payload.") }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn attribute(path: &str, wanted: &str) -> Option<String> {
        cgroup_attributes(path).into_iter().find(|(key, _)| *key == wanted).map(|(_, value)| value)
    }

    #[test]
    fn finds_the_innermost_unit() {
        assert_eq!(cgroup_attributes("/"), []);
        let nested = "/user.slice/user-1.slice/user@1.service/app.slice/db.service/workers";
        assert_eq!(attribute(nested, "unit").as_deref(), Some("db.service"));
        assert_eq!(attribute(nested, "cgroup").as_deref(), Some(nested));
        assert_eq!(attribute(nested, "container"), None);
    }

    #[test]
    fn a_service_is_the_innermost_unit_if_someone_named_it() {
        let id = "0a".repeat(32);
        for (path, wanted) in [
            ("/system.slice/system-getty.slice/getty@tty1.service", Some("getty")),
            ("/system.slice/run-reports.service/workers", Some("run-reports")),
            ("/system.slice/run-p71-i371.service", None),
            ("/user.slice/user@1.service/app.slice/terminal.scope", None),
            (&format!("/system.slice/containerd.service/a.slice:cri-containerd:{id}"), None),
            (&format!("/docker/{id}/system.slice/db.service"), Some("db")),
        ] {
            assert_eq!(service(path), wanted, "{path}");
        }
    }

    #[test]
    fn finds_the_pod_in_every_layout() {
        let (uid, id) = ("0d6e2a4b-1c1d-4f00-9b5e-7a8b9c0d1e2f", "0a".repeat(32));
        let (slice, inner) = (format!("pod{}.slice", uid.replace('-', "_")), "b1".repeat(32));
        let class = "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable";
        for path in [
            format!("/kubepods/pod{uid}/{id}"),
            format!("/kubepods/besteffort/pod{uid}/crio-{id}"),
            format!("/kubepods.slice/kubepods-{slice}/docker-{id}.scope"),
            format!("{class}-{slice}/cri-containerd-{id}.scope"),
            format!("{class}-{slice}/crio-{id}.scope/container"),
            format!("/system.slice/containerd.service/kubepods-{slice}:cri-containerd:{id}"),
            format!("/docker/{inner}/kubelet.slice/kubelet-kubepods-{slice}/crio-{id}.scope"),
            format!("/kubepods/pod{uid}/{id}/kubepods/pod{}/{inner}", &inner[..32]),
        ] {
            let wanted = PodCgroup { uid: uid.into(), container: Some(&id) };
            assert_eq!(PodCgroup::of(&path), Some(wanted), "{path}");
        }
        let monitor = format!("{class}-{slice}/crio-conmon-{id}.scope");
        assert_eq!(PodCgroup::of(&monitor).unwrap().container, None);
        assert_eq!(PodCgroup::of("/kubepods.slice/kubepods-burstable.slice"), None);
    }

    #[test]
    fn finds_the_container_of_each_runtime() {
        let id = "0123456789abcdef".repeat(4);
        for path in [
            format!("/docker/{id}"),
            format!("/system.slice/docker-{id}.scope"),
            format!("/kubepods.slice/kubepods-pod1.slice/cri-containerd-{id}.scope"),
            format!("/system.slice/containerd.service/kubepods-pod1.slice:cri-containerd:{id}"),
            format!("/machine.slice/libpod-{id}.scope/container"),
        ] {
            assert_eq!(attribute(&path, "container").as_ref(), Some(&id), "{path}");
        }
        assert_eq!(attribute(&format!("/libpod-conmon-{id}.scope"), "container"), None);
        assert_eq!(attribute("/lxc.payload.web/init.scope", "container").as_deref(), Some("web"));
    }
}
