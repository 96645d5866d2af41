//! The one page that the viewer serves and that a report is.
//!
//! Names and values reach it only as JSON, and its scripts only ever set or draw them as text.

/// They share one scope. `tsconfig.json` checks them, against the types in `types.js`.
const SCRIPTS: [&str; 16] = [
    include_str!("page/types.js"),
    include_str!("page/text.js"),
    include_str!("page/dom.js"),
    include_str!("page/patterns.js"),
    include_str!("page/source.js"),
    include_str!("page/address.js"),
    include_str!("page/paint.js"),
    include_str!("page/lanes.js"),
    include_str!("page/timeline.js"),
    include_str!("page/pointer.js"),
    include_str!("page/flame.js"),
    include_str!("page/table.js"),
    include_str!("page/function.js"),
    include_str!("page/call.js"),
    include_str!("page/keys.js"),
    include_str!("page/main.js"),
];

/// With a report's `data` the page asks for nothing, and without it only its own server.
pub fn page(data: Option<&str>) -> String {
    let sources = if data.is_some() { "'none'" } else { "'self'" };
    include_str!("page/page.html")
        .replace("SOURCES", sources)
        .replace("/* page.css */", include_str!("page/page.css"))
        .replace("/* scripts */", &SCRIPTS.concat())
        .replace("/* data */", data.unwrap_or("null"))
}
