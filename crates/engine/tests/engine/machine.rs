//! The memory that Linux allows the process.

use std::fs;

use skep_engine::control_group_limit;

fn limit(groups: &str, files: &[(&str, &str)]) -> Option<usize> {
    let root = tempfile::tempdir().unwrap();
    let files = files.iter().map(|(name, text)| (format!("sys/fs/cgroup/{name}"), *text));
    for (name, text) in files.chain([("proc/self/cgroup".into(), groups)]) {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{text}\n")).unwrap();
    }
    control_group_limit(root.path())
}

#[test]
fn a_container_or_service_has_the_least_limit_above_it() {
    assert_eq!(limit("0::/", &[("memory.max", "1000")]), Some(1000));
    assert_eq!(limit("0::/", &[("memory.max", "max")]), None);
    let service = [("a.slice/memory.max", "700"), ("a.slice/b/memory.max", "900"), ("a.slice/c/memory.max", "5")];
    assert_eq!(limit("0::/a.slice/b", &service), Some(700));
    // In the first version a container's group has its name on the host, which is not among its own files.
    let first = [("memory/memory.limit_in_bytes", "800"), ("memory/other/memory.limit_in_bytes", "5")];
    assert_eq!(limit("5:pids:/other\n4:memory:/docker/1f\n0::/", &first), Some(800));
}
