//! Tables large enough to be split among tasks.

use futures::executor::block_on;
use skep_engine::Client;

use crate::support::{Fixture, create_numbers, finish, rows};

const COUNT: usize = 120_000;

#[test]
fn tasks_read_and_write_each_row_once() {
    let fixture = Fixture::new();
    let session = fixture.session(Client::Local);
    create_numbers(&fixture, &session, COUNT);
    let totals = [format!("{COUNT} | {}", COUNT * (COUNT - 1) / 2)];
    assert!(rows(&session, "explain select sum(n) from numbers").concat().contains("3 groups"));
    assert_eq!(rows(&session, "select n from numbers limit 100000, 2"), ["100000", "100001"]);

    let statement = block_on(session.compile("select count(*), sum(n) from numbers")).unwrap();
    let control = statement.control();
    assert_eq!(finish(statement).unwrap().rows, totals);
    let progress = control.progress();
    assert_eq!((progress.read_rows, progress.read_bytes), (COUNT as u64, progress.total_bytes));

    let summary = |table| rows(&session, &format!("select count(*), sum(n) from {table}"));
    for format in ["orc", "parquet", "textfile"] {
        rows(&session, &format!("create table copy_{format} stored as {format} as select * from numbers"));
        assert_eq!(summary(format!("copy_{format}")), totals);
    }
    rows(&session, "create table b (n int) clustered by (n) into 5 buckets; insert into b select n from numbers");
    assert_eq!(summary("b".into()), totals);
    assert_eq!(rows(&session, "select count(distinct input__file__name) from b"), ["5"]);
    let misplaced =
        "select count(*) from b where input__file__name not like concat('%0', (murmur_hash(n) & 2147483647) % 5, '_0')";
    assert_eq!(rows(&session, misplaced), ["0"]);
}

#[test]
fn more_partitions_than_open_files_in_little_memory() {
    let fixture = Fixture::with(|options| (options.threads, options.memory_limit) = (1, Some(1 << 20)));
    let session = fixture.session(Client::Local);
    create_numbers(&fixture, &session, COUNT);
    let script = "create table p (n int, word string) partitioned by (k int);
        insert into p select n, word, n % 450 from numbers;
        select count(*), min(n % 450 = k), max(k) from p";
    assert_eq!(rows(&session, script), [format!("{COUNT} | true | 449")]);
}

#[test]
fn a_join_prunes_partitions_as_it_runs() {
    let fixture = Fixture::new();
    let session = fixture.session(Client::Local);
    create_numbers(&fixture, &session, 5000);
    rows(
        &session,
        "create table wanted as select 3 k; create table p partitioned by (k) as select n, n % 5 k from numbers",
    );
    let statement = block_on(session.compile("select count(*) from p join wanted on p.k = wanted.k")).unwrap();
    let control = statement.control();
    assert_eq!(finish(statement).unwrap().rows, ["1000"]);
    assert_eq!(control.progress().read_rows, 1001);
}

#[test]
fn least_and_greatest_values_come_from_footers_where_those_have_them() {
    let fixture = Fixture::new();
    let session = fixture.session(Client::Local);
    create_numbers(&fixture, &session, 3000);
    let columns = "n - 5 n, date_add('2020-01-01', n) d, if(n % 3 = 0, null, n) gaps, word, n % 3 k";
    let transactional = "orc tblproperties ('transactional' = 'true')";
    for (table, format) in [("text", "textfile"), ("o", "orc"), ("p", "parquet"), ("a", transactional)] {
        let select = format!("select {columns} from numbers");
        rows(&session, &format!("create table {table} partitioned by (k) stored as {format} as {select}"));
    }
    let run = |query: &str, table: &str| {
        let statement = block_on(session.compile(&query.replace('@', table))).unwrap();
        let control = statement.control();
        (finish(statement).unwrap().rows, control.progress().read_rows)
    };
    for (query, read) in [
        ("select min(n), max(n), max(d) from @", 6),
        ("select k, min(d), max(m) from (select k, d, n m from @ where k > 0) t group by k order by k", 4),
        // One file has only NULLs.
        ("select min(gaps), max(gaps), count(distinct k) from @", 1004),
        ("select max(n), max(word) from @", 3000),
        ("select max(n), count(distinct n) from @", 3000),
        ("select max(m) from (select n % 1000 m from @) t", 3000),
        ("select max(n) from @ group by gaps is null order by 1", 3000),
        ("select max(n) from @ where d < '2020-01-11'", 10),
    ] {
        let expected = run(query, "text").0;
        for table in ["o", "p"] {
            let (found, rows) = run(query, table);
            assert_eq!(found, expected, "{query}");
            // A scan may be told of the greatest value so far.
            assert!(rows <= read && (rows > 6) == (read > 6), "{query} read {rows} rows of {table}");
        }
    }
    assert_eq!(rows(&session, "delete from a where n > 99; select max(n) from a"), ["99"]);
}
