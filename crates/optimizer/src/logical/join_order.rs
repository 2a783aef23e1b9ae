//! Searches for the cheapest order in which to join a region's inputs. It sees only numbers and sets.

use std::rc::Rc;

use super::selectivity::compound_domain;

/// Up to so many inputs, every order is tried. The work grows as 3ⁿ.
const EXHAUSTIVE_INPUTS: usize = 9;
/// Joins that cost less than this, about a millisecond, run as written, so that their rows come in the order that
/// people expect: that of the left input.
pub const NEGLIGIBLE_COST: f64 = 200_000.0;
/// An index of more rows no longer fits in a processor's cache.
pub const CACHED_ROWS: f64 = 500_000.0;

/// A set of inputs, one bit for each.
pub type Set = u64;

pub struct Graph {
    pub inputs: Vec<Node>,
    /// Sets of equated values: the inputs that have one, and the size of their domain.
    pub classes: Vec<(Set, f64)>,
    pub conditions: Vec<Edge>,
}

pub struct Node {
    pub rows: f64,
    pub columns: f64,
    pub table_rows: f64,
    /// For an attached input: the other inputs that it needs, and the rows that its join gives for each of theirs.
    pub attachment: Option<Edge>,
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub reads: Set,
    pub factor: f64,
    /// Whether an index can find the rows that meet it.
    pub keyed: bool,
}

pub struct Tree {
    pub set: Set,
    pub rows: f64,
    columns: f64,
    cost: f64,
    /// An attached input is always on the right.
    pub parts: Option<Parts>,
}

pub struct Parts {
    pub left: Rc<Tree>,
    pub right: Rc<Tree>,
    pub build_left: bool,
}

/// Whether a join of two inputs that cannot be reordered should index its left one.
pub fn should_build_left(left_rows: f64, right_rows: f64) -> bool {
    left_rows < right_rows && indexing_cost(right_rows, 2.0, left_rows) > NEGLIGIBLE_COST
}

/// Costs are in units of a few nanoseconds. Probing is cheap, because most rows without a match never leave the scan.
fn indexing_cost(build_rows: f64, build_columns: f64, probe_rows: f64) -> f64 {
    build_rows * (3.0 + 0.25 * build_columns) + probe_rows * if build_rows > CACHED_ROWS { 1.0 } else { 0.5 }
}

impl Graph {
    pub fn best_order(&self) -> Option<Rc<Tree>> {
        let leaves = self.inputs.iter().enumerate().map(|(input, node)| {
            Rc::new(Tree { set: 1 << input, rows: node.rows, columns: node.columns, cost: 0.0, parts: None })
        });
        let leaves: Vec<_> = leaves.collect();
        let (first, rest) = leaves.split_first()?;
        let written =
            rest.iter().try_fold(Rc::clone(first), |left, right| self.join(&left, right, false).map(Rc::new))?;
        Some(match leaves.len() {
            _ if written.cost <= NEGLIGIBLE_COST => written,
            ..=EXHAUSTIVE_INPUTS => self.exhaustive(leaves).unwrap_or(written),
            _ => self.greedy(leaves).filter(|greedy| greedy.cost < written.cost).unwrap_or(written),
        })
    }

    fn exhaustive(&self, leaves: Vec<Rc<Tree>>) -> Option<Rc<Tree>> {
        let mut best: Vec<Option<Rc<Tree>>> = vec![None; 1 << leaves.len()];
        for leaf in leaves {
            let set = leaf.set as usize;
            best[set] = Some(leaf);
        }
        for set in (1..best.len()).filter(|set| !set.is_power_of_two()) {
            let subsets = std::iter::successors(Some((set - 1) & set), |&left| Some((left - 1) & set));
            let trees = subsets
                .take_while(|&left| left > set ^ left)
                .filter_map(|left| self.best_join(best[set ^ left].as_ref()?, best[left].as_ref()?));
            best[set] = trees.min_by(|a, b| a.cost.total_cmp(&b.cost)).map(Rc::new);
        }
        best.pop()?
    }

    /// Joins the pair that gives the fewest rows, again and again.
    fn greedy(&self, mut trees: Vec<Rc<Tree>>) -> Option<Rc<Tree>> {
        while trees.len() > 1 {
            let pairs = trees.iter().enumerate().flat_map(|(at, a)| trees[at + 1..].iter().map(move |b| (a, b)));
            let candidates = pairs.filter_map(|(a, b)| Some((!self.is_keyed(a.set, b.set), self.best_join(a, b)?)));
            let (_, joined) = candidates.min_by(|a, b| a.0.cmp(&b.0).then(a.1.rows.total_cmp(&b.1.rows)))?;
            trees.retain(|tree| tree.set & joined.set == 0);
            trees.push(Rc::new(joined));
        }
        trees.pop()
    }

    fn best_join(&self, a: &Rc<Tree>, b: &Rc<Tree>) -> Option<Tree> {
        let (left, right) = if self.attachment(a.set).is_some() { (b, a) } else { (a, b) };
        let build_left =
            indexing_cost(left.rows, left.columns, right.rows) < indexing_cost(right.rows, right.columns, left.rows);
        self.join(left, right, build_left)
    }

    /// How `set` is attached, if it is one attached input.
    fn attachment(&self, set: Set) -> Option<Edge> {
        self.inputs.get(set.trailing_zeros() as usize).filter(|_| set.is_power_of_two())?.attachment
    }

    /// The conditions that are first met when two sets are joined.
    fn edges(&self, left: Set, right: Set) -> impl Iterator<Item = &Edge> {
        let attached = self.attachment(right).is_some();
        self.conditions.iter().filter(move |edge| is_due(edge.reads, left, right, attached))
    }

    fn shared_classes(&self, left: Set, right: Set) -> impl Iterator<Item = &(Set, f64)> {
        self.classes.iter().filter(move |(members, _)| members & left != 0 && members & right != 0)
    }

    fn is_keyed(&self, a: Set, b: Set) -> bool {
        match self.attachment(a).or(self.attachment(b)) {
            Some(attachment) => attachment.keyed,
            None => self.shared_classes(a, b).next().is_some() || self.edges(a, b).any(|edge| edge.keyed),
        }
    }

    /// The join of two trees, if they may be joined.
    fn join(&self, left: &Rc<Tree>, right: &Rc<Tree>, build_left: bool) -> Option<Tree> {
        let fan_out = match (self.attachment(left.set), self.attachment(right.set)) {
            (None, None) => right.rows / self.domain(left.set, right.set),
            (None, Some(attachment)) if attachment.reads & !left.set == 0 => attachment.factor,
            _ => return None,
        };
        let share: f64 = self.edges(left.set, right.set).map(|edge| edge.factor).product();
        let rows = (left.rows * fan_out * share).clamp(1.0, 1e30);
        let columns = left.columns + right.columns;
        let (build, probe) = if build_left { (left, right) } else { (right, left) };
        let mut cost = left.cost + right.cost + indexing_cost(build.rows, build.columns, probe.rows);
        cost += rows * (1.0 + 0.1 * columns);
        if !self.is_keyed(left.set, right.set) {
            // Dearer than it is, since a wrong estimate costs most here.
            cost += 4.0 * (left.rows - 1.0) * (right.rows - 1.0) + left.rows * right.rows;
        }
        let parts = Parts { left: Rc::clone(left), right: Rc::clone(right), build_left };
        Some(Tree { set: left.set | right.set, rows, columns, cost, parts: Some(parts) })
    }

    /// One pair of rows in so many has equal keys.
    fn domain(&self, left: Set, right: Set) -> f64 {
        // The keys can be one compound key only if each side has an input with all of them.
        let with_all = self.shared_classes(left, right).fold(left | right, |set, (members, _)| set & members);
        let mut table_rows = f64::MAX;
        if with_all & left != 0 && with_all & right != 0 && self.shared_classes(left, right).nth(1).is_some() {
            let owners = self.inputs.iter().enumerate().filter(|(input, _)| with_all >> input & 1 != 0);
            table_rows = owners.map(|(_, node)| node.table_rows).fold(table_rows, f64::min);
        }
        compound_domain(self.shared_classes(left, right).map(|&(_, domain)| domain), table_rows)
    }
}

/// Whether a condition that reads `reads` is to be tested where `left` and `right` are joined. One on an attached input
/// alone has to wait for that input's join, whose padding it may test.
pub fn is_due(reads: Set, left: Set, right: Set, right_is_attached: bool) -> bool {
    reads & !(left | right) == 0 && reads & right != 0 && (reads & left != 0 || right_is_attached)
}
