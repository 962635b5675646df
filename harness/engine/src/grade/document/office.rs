//! A Word or PowerPoint file as Markdown.

use std::io::{BufRead, BufReader, Cursor};

use quick_xml::events::Event;
use undoc::render::{RenderOptions, RevisionHandling};

use super::Parsed;

/// What undoc leaves out: a heading, the part of the file, and the element of each item.
const LEFT_OUT: [(&str, &str, &str); 3] = [
    ("Tracked deletions", "word/document.xml", "w:del"),
    ("Equations", "word/document.xml", "m:oMath"),
    ("Comments", "word/comments.xml", "w:comment"),
];

pub(super) fn text(bytes: &[u8]) -> Parsed<String> {
    let options = RenderOptions {
        max_heading_level: 6,
        preserve_line_breaks: true,
        escape_special_chars: false,
        revision_handling: RevisionHandling::ShowMarkup,
        emit_page_breaks: true,
        include_headers_footers: true,
        ..RenderOptions::default()
    };
    let mut text = undoc::render::to_markdown(&undoc::parse_bytes(bytes)?, &options)?;
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes))?;
    for (heading, part, element) in LEFT_OUT {
        let Ok(part) = archive.by_name(part) else { continue };
        let items = texts_in(BufReader::new(part), element)?;
        if !items.is_empty() {
            text += &format!("\n\n[{heading}]\n- {}", items.join("\n- "));
        }
    }
    Ok(text)
}

/// The text inside each such element that has any.
fn texts_in(xml: impl BufRead, element: &str) -> Parsed<Vec<String>> {
    let (mut reader, mut buffer) = (quick_xml::Reader::from_reader(xml), Vec::new());
    let (mut texts, mut open) = (Vec::new(), None);
    loop {
        buffer.clear();
        match (reader.read_event_into(&mut buffer)?, &mut open) {
            (Event::Start(tag), None) if tag.name().as_ref() == element => {
                open = Some(String::new())
            }
            (Event::End(tag), Some(text)) if tag.name().as_ref() == element => {
                texts.push(quick_xml::escape::unescape(text.trim())?.into_owned());
                open = None;
            }
            (Event::End(tag), Some(text)) if tag.name().as_ref() == "w:p" => text.push(' '),
            // White space with a line end only lays the XML out.
            (Event::Text(part), Some(text)) if !(part.contains('\n') && part.trim().is_empty()) => {
                *text += &part
            }
            (Event::GeneralRef(name), Some(text)) => *text += &format!("&{};", &*name),
            (Event::Eof, _) => {
                return Ok(texts.into_iter().filter(|text| !text.is_empty()).collect());
            }
            _ => {}
        }
    }
}

#[test]
fn an_elements_text_is_that_of_its_runs() {
    let xml = "<a><w:t>kept</w:t><w:del>\n <w:t>R&amp;</w:t><w:t>D</w:t></w:del><w:del></w:del><w:del><w:t>30</w:t></w:del></a>";
    assert_eq!(texts_in(xml.as_bytes(), "w:del").unwrap(), ["R&D", "30"]);
}
