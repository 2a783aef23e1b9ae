//! How much memory the process may have.

use std::fs::read_to_string;
use std::path::Path;

use itertools::Itertools;

/// What no operator counts: the program itself, and the stripes of wide tables that scans are reading.
const UNCOUNTED_BYTES: usize = 400_000_000;

/// Most of the machine's memory, or of the container's.
pub fn default_memory_limit() -> usize {
    // SAFETY: the calls take no pointer.
    let (pages, page_bytes) = unsafe { (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE)) };
    let machine = (pages as usize).saturating_mul(page_bytes as usize);
    let all = machine.min(control_group_limit(Path::new("/")).unwrap_or(usize::MAX));
    (all.saturating_sub(UNCOUNTED_BYTES) / 10 * 7).max(all / 5)
}

/// The least limit on memory among the process's control groups and their parents, by the files under `root`.
///
/// A container sees its own group as the top one, and a systemd service lies further down.
pub fn control_group_limit(root: &Path) -> Option<usize> {
    let groups = read_to_string(root.join("proc/self/cgroup")).ok()?;
    let groups = groups.lines().filter_map(|line| match line.splitn(3, ':').collect_tuple()? {
        (_, "", group) => Some(("sys/fs/cgroup", group, "memory.max")),
        (_, "memory", group) => Some(("sys/fs/cgroup/memory", group, "memory.limit_in_bytes")),
        _ => None,
    });
    let files = groups.flat_map(|(mount, group, file)| {
        Path::new(group.trim_start_matches('/')).ancestors().map(move |group| root.join(mount).join(group).join(file))
    });
    files.filter_map(|file| read_to_string(file).ok()?.trim().parse().ok()).min()
}
