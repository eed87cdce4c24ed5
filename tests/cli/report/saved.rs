use super::{ESTIMATE, HOSTILE, PLAN, RECOMMEND, SWEEP, Saved};
use crate::support::answer;

#[test]
fn the_saved_scenario_gives_the_saved_rows() {
    for command in [RECOMMEND, ESTIMATE, SWEEP, PLAN] {
        let saved = Saved::small(command);
        let verb = command.split(' ').next().unwrap();
        let again = format!(
            "{verb} '{}' --format csv",
            saved.path("scenario.toml").display()
        );
        assert_eq!(answer(&again), saved.text("ranked.csv"), "{verb}");
    }
}

#[test]
fn each_row_has_a_launch_folder() {
    let ranked = Saved::small(&format!("{RECOMMEND} --top 2"));
    let exists = |saved: &Saved, folder| saved.path(&format!("launch/{folder}/serve.sh")).exists();
    assert!(exists(&ranked, "rank-1") && exists(&ranked, "rank-2") && !exists(&ranked, "rank-3"));

    let swept = Saved::small(SWEEP);
    assert!(!exists(&swept, "cell-1/rank-1") && exists(&swept, "cell-2/rank-1"));
}

#[test]
fn the_page_loads_nothing() {
    let page = Saved::small(RECOMMEND).text("report.html");
    for reference in ["<link", "<img", " src=", " href=", "@import", "url("] {
        assert!(!page.contains(reference), "{reference}");
    }
}

#[test]
fn a_hostile_name_stays_text() {
    let saved = Saved::hostile();
    let page = saved.text("report.html");
    assert_eq!(page.matches("</script>").count(), 1);
    assert!(!page.contains("<img"));
    assert!(saved.printed.contains(HOSTILE), "the name is not broken");

    let mut rows = csv::Reader::from_path(saved.path("ranked.csv")).unwrap();
    let rows = Vec::from_iter(rows.records().map(Result::unwrap));
    let cells = || rows.iter().flatten();
    assert!(cells().any(|cell| cell.ends_with(HOSTILE)));
    assert!(cells().all(|cell| !cell.starts_with(['=', '+', '@'])));
}
