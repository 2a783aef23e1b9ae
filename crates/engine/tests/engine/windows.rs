//! Windows over partitions that do not fit in memory.

use itertools::Itertools;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::{numbers, rows, run, spills};

const COUNT: usize = 70_000;
const TIGHT: usize = 6 << 20;
/// One partition is small, and lies between two that are large. `k` has ties and NULLs, and `x` has runs of NULLs.
const TABLE: &str = "(select n, word, case when n % 1000 = 0 then 1 when n % 2 = 0 then 0 else 2 end p,
    nullif(n div 90, 3) k, if(n % 30000 < 9000 or n % 7 = 0, null, n * 37 % 101) x from numbers) t";

/// `@` stands for the window.
const FRAMED: [&str; 14] = [
    "count(x) @",
    "count(*) @",
    "sum(x) @",
    "sum(cast(x as decimal(38, 2))) @",
    "avg(x) @",
    "sum(x / 4) @",
    "round(variance(x) @ + 0.1234567D, 2)",
    "min(x) @",
    "max(x / 4) @",
    "max(reverse(word)) @",
    "first_value(word) @",
    "first_value(x, true) @",
    "last_value(x) @",
    "last_value(x, true) @",
];
const UNFRAMED: [&str; 10] = [
    "row_number()",
    "rank()",
    "dense_rank()",
    "percent_rank()",
    "cume_dist()",
    "ntile(7)",
    "lag(x)",
    "lead(word, 3, 'none')",
    "lag(word, 9000)",
    "count(distinct x)",
];
const EDGES: [&str; 7] = [
    "unbounded preceding",
    "40 preceding",
    "2 preceding",
    "current row",
    "1 following",
    "30 following",
    "unbounded following",
];

#[test]
fn partitions_in_files_give_what_those_in_memory_do() {
    // Beside the sort's memory, there is room for the longest frame and one more batch, but not for a partition.
    let ((_a, roomy), (_b, tight)) = (numbers(1, 1 << 30, COUNT), numbers(1, 7 << 20, COUNT));
    let rounds = std::env::var("SKEP_TEST_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    for seed in 0..8 * rounds {
        let mut random = StdRng::seed_from_u64(seed);
        let window = [["", "partition by p"], ["order by k", "order by k desc"]];
        let window = window.iter().map(|choices| choices.choose(&mut random).unwrap()).join(" ");
        let mut calls = Vec::new();
        for call in FRAMED.choose_multiple(&mut random, 5) {
            let start = random.random_range(0..EDGES.len() - 1);
            let [start, end] = [start, random.random_range(start.max(1)..EDGES.len())].map(|at| EDGES[at]);
            // By Hive's rules, the RANGE of a NULL key that comes first can be all the rows.
            let unit = if window.ends_with("desc") { "rows" } else { ["rows", "range"].choose(&mut random).unwrap() };
            calls.push(call.replace('@', &format!("over ({window} {unit} between {start} and {end})")));
        }
        calls.extend(UNFRAMED.choose_multiple(&mut random, 3).map(|call| format!("{call} over ({window})")));
        let query = format!("select n, {} from {TABLE}", calls.join(", "));
        let (kept, spilled) = (rows(&roomy, &query), rows(&tight, &query));
        assert_eq!(kept.iter().zip_eq(&spilled).find(|(kept, spilled)| kept != spilled), None, "{query}");
        assert!(seed > 0 && rounds == 1 || spills(&tight, "Window", &query), "{query}");
    }
}

#[test]
fn a_whole_partition_is_summed_in_little_memory() {
    let (_fixture, session) = numbers(2, TIGHT, COUNT);
    let calls =
        "sum(n) over () a, count(distinct n % 9) over () b, max(word) over () c, min(if(n < 0, n, null)) over () d";
    let query = format!("select a, b, c, d, count(*) from (select {calls} from numbers) t group by a, b, c, d");
    let total = COUNT * (COUNT - 1) / 2;
    assert_eq!(
        rows(&session, &query),
        [format!("{total} | 9 | number 9999 with some padding after it | NULL | {COUNT}")]
    );
    assert!(spills(&session, "Window", &query));
}

#[test]
fn a_frame_that_does_not_fit_names_the_limit() {
    let (_fixture, session) = numbers(1, TIGHT, COUNT);
    let error =
        run(&session, "select word, lead(word, 60000) over (order by n) from numbers").err().unwrap().to_string();
    assert!(error.contains("--memory-limit") && error.contains("one frame of a window"), "{error}");
}

#[test]
fn a_list_that_a_partition_shares_is_not_held_for_each_row() {
    let calls = [
        "percentile(n, 0.5) @",
        "percentile_cont(n, array(0.25, 1.0)) @",
        "percentile_disc(distinct n % 1001, 0.3) @",
        "percentile_approx(n % 5000, 0.9) @",
        "size(collect_set(n % 300) @)",
    ];
    let items = calls.iter().zip('a'..).map(|(call, name)| format!("{call} {name}")).join(", ");
    let grouped = format!("select {} from numbers group by n % 2 order by a", items.replace('@', ""));
    let windowed = items.replace('@', "over (partition by n % 2)");
    let windowed = format!("select distinct * from (select {windowed} from numbers) t order by a");
    for memory in [1 << 30, TIGHT] {
        let (_fixture, session) = numbers(1, memory, COUNT);
        assert_eq!(rows(&session, &windowed), rows(&session, &grouped));
        assert_eq!(spills(&session, "Window", &windowed), memory == TIGHT);
    }
}
