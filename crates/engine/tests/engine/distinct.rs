//! Calls with DISTINCT, whose values are kept in sets or, if memory is short, grouped.

use itertools::Itertools;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use skep_engine::Session;

use crate::support::{self, Fixture, rows};

fn numbers(memory: usize, count: usize) -> (Fixture, Session) {
    let (fixture, session) = support::numbers(1, memory, count);
    // Its footers tell the planner how many rows there are.
    rows(&session, "create table t stored as orc as select * from numbers");
    (fixture, session)
}

fn has_sets(session: &Session, query: &str) -> bool {
    rows(session, &format!("explain {query}")).concat().contains("(DISTINCT")
}

#[test]
fn sets_and_groups_give_the_same_results() {
    const VALUES: [&str; 8] = [
        "n % 11",
        "nullif(n % 3, 0)",
        "cast(n % 50 / 4 as decimal(9, 2))",
        "cast(n % 9 as decimal(38, 2))",
        "(n % 3 - 1) * (n % 2) * -1.0D * (n % 5 - 2)",
        "cast(null as int)",
        "if(n < 5, n, null)",
        "n % 7 * 1000000007L",
    ];
    const OTHERS: [&str; 7] = [
        "count(*)",
        "count(distinct substr(word, 10))",
        "count(distinct substr(word, 1, 8), n % 2)",
        "count(distinct date_add('2020-01-01', n % 40))",
        "count(distinct array(n % 2, n % 3))",
        "max(word)",
        "min(n > 3)",
    ];
    const KEYS: [&str; 6] = [
        "",
        "group by nullif(n % 4, 0)",
        "group by n % 2, n > 99",
        "group by n % 2, nullif(n % 3, 0) with cube",
        "group by n % 2 with rollup",
        "group by n % 2, n % 3, n % 5 grouping sets ((n % 5, n % 2), (n % 3))",
    ];
    let ((_a, roomy), (_b, tight)) = (numbers(1 << 30, 20_000), numbers(4 << 20, 20_000));
    let (mut random, mut grouped) = (StdRng::seed_from_u64(0), 0);
    for _ in 0..60 {
        let mut calls = vec![format!("count(distinct {})", VALUES.choose(&mut random).unwrap())];
        for _ in 0..random.random_range(0..3) {
            let function = ["count", "sum", "avg", "min", "max"].choose(&mut random).unwrap();
            let distinct = ["", "distinct"].choose(&mut random).unwrap();
            calls.push(format!("{function}({distinct} {})", VALUES.choose(&mut random).unwrap()));
        }
        calls.extend(OTHERS.choose_multiple(&mut random, calls.len() - 1).map(|call| call.to_string()));
        let filter = ["true", "true", "n * n < 0"].choose(&mut random).unwrap();
        let keys = KEYS.choose(&mut random).unwrap();
        calls.extend(keys.contains("with").then(|| "grouping__id, n % 2".to_owned()));
        let query = format!("select {} from t where {filter} {keys}", calls.join(", "));
        assert!(has_sets(&roomy, &query), "{query}");
        grouped += usize::from(!has_sets(&tight, &query));
        let [kept, found] = [&roomy, &tight].map(|session| rows(session, &query).into_iter().sorted().collect_vec());
        assert_eq!(kept, found, "{query}");
    }
    assert!(grouped > 30, "{grouped}");
}

#[test]
fn values_that_do_not_fit_are_spilled() {
    let (_fixture, session) = numbers(12 << 20, 300_000);
    assert_eq!(
        rows(&session, "select count(distinct word), count(distinct n % 9), count(*) from t"),
        ["300000 | 9 | 300000"]
    );
    assert_eq!(
        rows(&session, "select count(distinct word), count(*) from t group by n % 2 with rollup order by 1"),
        ["150000 | 150000", "150000 | 150000", "300000 | 300000"]
    );
}
