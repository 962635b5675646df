//! A PDF as text: a heading for each page, its lines, and then its form fields and annotations.

use hayro::hayro_interpret::font::{Glyph, GlyphRun};
use hayro::hayro_interpret::hayro_cmap::BfString;
use hayro::hayro_interpret::{
    BlendMode, ClipPath, Context, Device, DrawMode, DrawProps, Image, ImageDrawProps,
    InterpreterCache, SoftMask, interpret_page,
};
use hayro::hayro_syntax::Pdf;
use hayro::hayro_syntax::object::{Array, Dict, Name, String as PdfString};
use hayro::kurbo::{Affine, BezPath, Point, Rect};
use testbay_base::text::Decoded;

use super::Parsed;

/// Distances in a glyph's own space, in which the font's size is 1,000.
const WORD_GAP: f64 = 150.0;
const LINE_GAP: f64 = 700.0;

pub(super) fn open(bytes: &[u8]) -> Parsed<Pdf> {
    Ok(Pdf::new(bytes.to_vec()).map_err(|error| format!("{error:?}"))?)
}

/// It starts as the file does, so that a check for `%PDF` holds.
pub(super) fn text(bytes: &[u8]) -> Parsed<String> {
    let (pdf, cache) = (open(bytes)?, InterpreterCache::new());
    let mut text = String::from_utf8_lossy(&bytes[..bytes.len().min(8)]).into_owned();
    for (number, page) in (1..).zip(pdf.pages().iter()) {
        let area = Rect::new(0.0, 0.0, 1.0, 1.0);
        let mut context =
            Context::new(Affine::IDENTITY, area, &cache, pdf.xref(), Default::default());
        let mut lines = Lines::default();
        interpret_page(page, &mut context, &mut lines);
        text += &format!("\n\n## Page {number}\n\n{}", lines.text.trim());
        let annotations = page.raw().get::<Array<'_>>(b"Annots").unwrap_or_default();
        text.extend(annotations.filter_iter::<Dict<'_>>().filter_map(|entry| annotation(&entry)));
    }
    Ok(text + "\n")
}

/// A filled form has its values only here, as most programs leave it to the viewer to draw them.
fn annotation(entry: &Dict<'_>) -> Option<String> {
    let of_field = |key| value(entry, key).or_else(|| value(&entry.get(b"Parent")?, key));
    if value(entry, b"Subtype")? == "Widget" {
        return Some(format!(
            "\n[field {}: {}]",
            of_field(b"T")?,
            of_field(b"V").unwrap_or_default()
        ));
    }
    let link = || value(&entry.get(b"A")?, b"URI");
    Some(format!("\n[annotation: {}]", value(entry, b"Contents").or_else(link)?))
}

fn value(table: &Dict<'_>, key: &[u8]) -> Option<String> {
    let Some(string) = table.get::<PdfString<'_>>(key) else {
        return Some(table.get::<Name<'_>>(key)?.as_str().to_owned());
    };
    Some(match string.as_bytes() {
        marked @ ([0xfe, 0xff, ..] | [0xef, 0xbb, 0xbf, ..]) => {
            Decoded::new(marked).text.into_owned()
        }
        latin => latin.iter().copied().map(char::from).collect(),
    })
}

/// A page's glyphs in the order that they are drawn. A PDF need not have spaces or line ends, so gaps stand for those.
#[derive(Default)]
struct Lines {
    text: String,
    last_end: Point,
}

impl Device<'_> for Lines {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, '_>, props: DrawProps<'_>, _: &DrawMode) {
        for glyph in run.glyphs() {
            let place = props.transform * glyph.transform();
            let gap = place.inverse() * self.last_end;
            if gap.y.abs() > LINE_GAP {
                self.text.push('\n');
            } else if !(-WORD_GAP..LINE_GAP).contains(&gap.x) && !self.text.ends_with(' ') {
                self.text.push(' ');
            }
            let letters = match glyph.as_unicode() {
                Some(BfString::Char(letter)) => letter.to_string(),
                Some(BfString::String(letters)) => letters,
                None => char::REPLACEMENT_CHARACTER.to_string(),
            };
            self.text.extend(letters.chars().map(without_ligature));
            let width = match &**glyph {
                Glyph::Outline(outline) => outline.advance_width(),
                Glyph::Type3(drawn) => drawn.advance_width(),
            };
            self.last_end = place * Point::new(width.unwrap_or_default().into(), 0.0);
        }
    }

    fn draw_path(&mut self, _: &BezPath, _: DrawProps<'_>, _: &DrawMode) {}
    fn draw_image(&mut self, _: Image<'_, '_>, _: ImageDrawProps<'_>) {}
    fn push_clip_path(&mut self, _: &ClipPath) {}
    fn push_transparency_group(
        &mut self,
        _: f32,
        _: Option<SoftMask<'_>>,
        _: BlendMode,
        _: bool,
        _: bool,
    ) {
    }
    fn pop_clip(&mut self) {}
    fn pop_transparency_group(&mut self) {}
}

/// A check for "file" must find it where the font joins its first two letters.
fn without_ligature(letter: char) -> String {
    let index = u32::from(letter).wrapping_sub(0xfb00) as usize;
    ["ff", "fi", "fl", "ffi", "ffl"]
        .get(index)
        .map_or(letter.to_string(), |letters| (*letters).to_owned())
}

#[test]
fn a_page_has_its_words_lines_fields_and_annotations() {
    let content = "BT /F 10 Tf 9 99 Td [(Na) 20 (me) -300 (here)] TJ 0 -12 Td (Next) Tj ET";
    let pdf = format!(
        "%PDF-1.4\n1 0 obj <</Type /Catalog /Pages 2 0 R>> endobj\n2 0 obj <</Type /Pages /Kids [3 0 R] /Count 1>> endobj\n\
        3 0 obj <</Type /Page /Parent 2 0 R /MediaBox [0 0 200 200] /Contents 4 0 R \
        /Resources <</Font <</F <</Type /Font /Subtype /Type1 /BaseFont /Helvetica>>>>>> \
        /Annots [<</Subtype /Widget /T (name) /V <FEFF005A006F00EB>>> <</Subtype /FreeText /Contents (caf\\351)>>]>> endobj\n\
        4 0 obj <</Length {}>> stream\n{content}\nendstream endobj\ntrailer <</Root 1 0 R>>",
        content.len()
    );
    assert_eq!(
        text(pdf.as_bytes()).unwrap(),
        "%PDF-1.4\n\n## Page 1\n\nName here\nNext\n[field name: Zoë]\n[annotation: café]\n"
    );
}
