//! The page in Chromium, from the server and from a report.

use super::browser::Browser;
use super::{items, serve};
use crate::model::{Script, folder_with};
use crate::oracle;
use crate::statistics::requests;
use crate::views::AWKWARD;
use serde_json::json;
use trtools_testkit::{Scratch, require};

const OVERLOADS: [&str; 2] = [
    "_ZN26a_namespace_of_some_length35AndAClassWithAnEvenLongerNameInsideINSt3mapIiiEEE6insertEi",
    "_ZN26a_namespace_of_some_length35AndAClassWithAnEvenLongerNameInsideINSt3mapIiiEEE6insertEPKc",
];

/// The requests, and then forty threads that each `serve`. One of those is slow, 30 calls deep.
fn crowded() -> Script {
    let mut script = requests();
    for (name, length) in AWKWARD.into_iter().chain(OVERLOADS).zip(1..) {
        script.leaf(name, 1000 * length);
    }
    for tid in 100..140 {
        script.thread(tid);
        let depth = if tid == 131 { 30 } else { 1 };
        (0..depth).for_each(|_| _ = script.enter("a.c:nest").wait(5));
        script.enter("serve").with("key=\"<img src=x>\"");
        script
            .leaf("sys:read", if tid == 131 { 90_000 } else { 1000 })
            .exit();
        (0..depth).for_each(|_| _ = script.wait(5).exit());
    }
    script
}

/// The point in an element at a share of its width, and some pixels down.
fn point(selector: &str, share: f64, down: &str) -> String {
    format!(
        "(box => [box.left + {share} * box.width, box.top + {down}])(one('{selector}').getBoundingClientRect())"
    )
}

const CHOSEN_ROW: &str = "rowTop(timeline.laneOf(131), callPane.bar.row) - timeline.scrolled() + 8";
const NAMES: &str = "#table td:first-child .own";

/// What the viewer and a report do alike.
fn use_page(browser: &mut Browser, address: &str, scratch: &Scratch) {
    browser.open(address);
    browser.expect_texts(
        "#title, #overview dd",
        &["<b>&", "22.9 ms", "13,156", "16", "41"],
    );
    browser.expect("every('#table tbody tr').length", json!(16));

    // A thread that lacks room shows the rows under the calls that only wrap its work.
    browser.expect(
        "[130, 131].map(it => timeline.laneOf(it).firstRow)",
        json!([0, 28]),
    );

    // The slowest call is found on its own thread, and can be clicked there.
    browser.filter("serve");
    browser.press("Enter Enter");
    browser.expect_texts(
        "#call .values, #call .thread",
        &["worker 131 131", "key=\"<img src=x>\""],
    );
    browser.expect_texts(
        "#call .tree :is(.own, td:nth-child(2), td:nth-child(3))",
        &["serve", "1", "90.0 µs", "sys:read", "1", "90.0 µs"],
    );
    let (link, middle) = (
        browser.value("location.href"),
        point("#lanes canvas", 0.5, CHOSEN_ROW),
    );
    let middle = browser.value(&middle).to_string();
    browser.press("ArrowUp");
    browser.expect_texts("#call h3", &["a.c:nest"]);
    browser.drag(&middle, &middle);
    browser.expect_texts("#call h3", &["serve"]);

    // Back and a link both give that view again.
    let window = browser.value("view.times.map(Math.round)");
    let at = browser.value(&middle);
    let wheel = json!({"type": "mouseWheel", "x": at[0], "y": at[1], "deltaX": 0, "deltaY": -160});
    browser.send("Input.dispatchMouseEvent", wheel);
    browser.expect("view.times[1] - view.times[0] < 100000", json!(true));
    browser.value("(history.back(), true)");
    browser.expect("view.times.map(Math.round)", window.clone());
    browser.open(link.as_str().unwrap());
    browser.expect("view.times", window);
    browser.expect_texts("#call h3", &["serve"]);
    let pixel = format!(
        "timeline.canvas.getContext('2d').getImageData(500, {CHOSEN_ROW}, 1, 1).data.join()"
    );
    browser.expect(&pixel, json!("48,84,212,255"));
    browser.press("t");
    browser.expect(&pixel, json!("138,165,255,255"));

    browser.press("[ n");
    browser.expect(
        "one('#stepper span').textContent.split(',')[0] + view.call[0]",
        json!("2 of 39101"),
    );

    // Overloads differ, their own names are in view, and no column is cut off.
    browser.filter("*::insert");
    browser.expect_texts(NAMES, &["insert(char const*)", "insert(int)"]);
    let is_whole = "it => it.scrollWidth <= it.clientWidth && it.getBoundingClientRect().right <= it.closest('td, .body').getBoundingClientRect().right";
    browser.expect(
        &format!("every('.body, #table td, #table .own').every({is_whole})"),
        json!(true),
    );
    browser.filter("@a.c");
    browser.expect_texts(NAMES, &["nest"]);
    browser.expect_texts(
        "#table .remark",
        &["The filter may be wrong about 15 functions with no debug information."],
    );
    browser.filter("SCRIPT");
    browser.expect_texts("#table td:first-child", &["</script><!--", "vector"]);
    for pattern in [
        "/^s.[or]/",
        "p?[a-p]*",
        "!*e*",
        "a.c:*",
        "sys:*",
        "*Inside::insert",
        "*::insert(char const*)",
    ] {
        let hist = oracle::json(
            scratch,
            &format!(
                "hist '<b>&' --hide ALL --hide '!{}' --json",
                pattern.trim_start_matches('!')
            ),
        );
        let count = items(&hist["functions"]).len();
        browser.filter(pattern);
        let count = if pattern.starts_with('!') {
            16 - count
        } else {
            count
        };
        assert!(count > 0, "{pattern}");
        browser.expect(
            &format!("'{pattern}' && every('#table tbody tr').length"),
            json!(count),
        );
    }
    browser.press("Escape 2 ArrowDown ArrowDown Enter");
    browser.expect_texts("#function h3", &["handle"]);
    browser.expect(
        "flameGraph.drawn.find(it => it.index === view.root).left + every('img, #title b').length",
        json!(0),
    );
}

#[test]
fn the_viewer_and_the_report_work_in_a_browser() {
    require!("chromium");
    let scratch = folder_with(&crowded().lines);
    let commands = "trview out --since 1000s -o empty.html; mv out.cpu0 '<b>&.cpu0'; trview '<b>&' -o report.html";
    scratch.sh(commands).ok();
    let (viewer, mut browser) = (serve(&scratch, "'<b>&'"), Browser::start(&scratch));
    let file = |name: &str| format!("file://{}", scratch.path(name).display());
    use_page(&mut browser, &file("report.html"), &scratch);
    browser.expect("performance.getEntriesByType('resource').length", json!(0));
    browser.open(&file("empty.html"));
    browser.expect(
        "one('.notice').textContent.includes('filtered by --since')",
        json!(true),
    );

    use_page(&mut browser, &viewer.address, &scratch);
    browser.open(&viewer.address);
    browser.drag(&point("#ruler", 0.3, "22"), &point("#ruler", 0.5, "22"));
    browser.expect(
        "every('#table td:first-child').map(it => it.textContent).sort()",
        json!(["flush", "handle", "main", "store", "sync"]),
    );
    browser.press("Escape");
    browser.filter("store");
    browser.press("Enter x");
    browser.expect_texts("#call .odd", &["not in a typical call", "self +20.0ms"]);
    let is_own =
        "performance.getEntriesByType('resource').every(it => it.name.startsWith(location.origin))";
    browser.expect(is_own, json!(true));
}
