//! Outer joins under inner ones.

use crate::support::{numbers, rows};

#[test]
fn an_outer_join_is_an_inner_one_if_a_later_join_rejects_its_padding() {
    let (_fixture, session) = numbers(1, 1 << 30, 10);
    let padded = "numbers a left join numbers b on b.n = a.n + 2 left join numbers c on c.n = b.n + 2";
    for (condition, outer_joins, count) in [
        ("d.n = c.n", 0, "6"),
        ("d.n = b.n", 1, "8"),
        ("d.n = a.n", 2, "10"),
        ("d.n = coalesce(c.n, 0)", 2, "10"),
        ("nullif(d.n, 0) <=> c.n", 2, "10"),
        ("d.n = c.n or d.n = a.n", 2, "16"),
    ] {
        let query = format!("select count(*) from {padded} join numbers d on {condition}");
        assert_eq!(rows(&session, &query), [count], "{query}");
        let plan = rows(&session, &format!("explain {query}")).concat();
        assert_eq!(plan.matches("JoinExec: Outer").count(), outer_joins, "{query}: {plan}");
    }
}
