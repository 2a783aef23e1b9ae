//! GROUP BY on keys of every type, in one phase and in two, in memory and in files.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::support::{numbers, rows, spills};

const COUNT: usize = 130_000;

#[test]
fn groups_are_those_of_the_printed_keys_in_any_memory() {
    // Each has a NULL, and tens of thousands of other values.
    const KEYS: [&str; 7] = [
        "k / 8",
        "cast(k as float), k % 2 = 0",
        "cast(k as decimal(30, 2)) * -100000000000000000",
        "cast(date_add('1960-01-01', k) as timestamp), concat(k % 3)",
        "cast(concat('a long value of ', k) as binary)",
        "if(k is null, null, array(k, nullif(k % 3, 0))), cast(null as int)",
        "if(k % 9 = 0, null, named_struct('a', k, 'b', concat('a long value of ', k % 7)))",
    ];
    let sessions = [(1, 1 << 30), (1, 4 << 20), (2, 12 << 20)].map(|(threads, memory)| numbers(threads, memory, COUNT));
    for keys in KEYS {
        let table = "(select n, nullif(n * 7 % 110001, 7) k from numbers) t";
        let mut totals = BTreeMap::<String, (usize, usize)>::new();
        for row in rows(&sessions[0].1, &format!("select n, {keys} from {table}")) {
            let (n, key) = row.split_once(" | ").unwrap();
            let (count, sum) = totals.entry(key.to_owned()).or_default();
            (*count, *sum) = (*count + 1, *sum + n.parse::<usize>().unwrap());
        }
        let expected =
            totals.iter().map(|(key, (count, sum))| format!("{key} | {count} | {sum}")).sorted().collect_vec();
        let query = format!("select {keys}, count(*), sum(n) from {table} group by {keys}");
        for (_, session) in &sessions {
            assert!(rows(session, &query).into_iter().sorted().eq(expected.iter().cloned()), "{query}");
        }
        assert!(spills(&sessions[1].1, "Aggregate", &query), "{query}");
    }
}

#[test]
fn every_zero_is_one_key_and_so_is_every_nan() {
    for threads in [1, 2] {
        let (_fixture, session) = numbers(threads, 1 << 30, COUNT);
        let key = "if(n % 4 < 2, 0.0D, cast('NaN' as double)) * if(n % 2 = 0, 1, -1)";
        let key = format!("if(n % 8 = 7, -({key}), {key})");
        let query = format!("select count(*) from numbers group by {key}");
        assert_eq!(rows(&session, &query), ["65000", "65000"]);
    }
}

#[test]
fn collected_values_keep_their_order_through_files() {
    let (_fixture, session) = numbers(1, 8 << 20, COUNT);
    let query = "select n % 50, collect_list(word) from numbers group by n % 50";
    let words = |k| (k..COUNT).step_by(50).map(|n| format!(r#""number {n} with some padding after it""#)).join(",");
    assert!(rows(&session, query).into_iter().sorted().eq((0..50).map(|k| format!("{k} | [{}]", words(k))).sorted()));
    assert!(spills(&session, "Aggregate", query));
}
