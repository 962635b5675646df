//! Images and the pages of a PDF, at a size that the model services accept.

use std::io::Cursor;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hayro::vello_cpu::color::palette::css::WHITE;
use hayro::{PixmapSettings, RenderCache, RenderSettings};
use image::{DynamicImage, ImageFormat, ImageReader};
use serde::{Deserialize, Serialize};
use testbay_base::fs::{Dir, IoError};

use super::{Parsed, within_limits};

/// Anthropic scales a longer side down to this, and refuses one over 8,000.
const MAX_SIDE: u32 = 1568;
const MAX_BYTES: usize = 3 << 20;
/// The longer side of a page.
const PAGE_SIDE: f32 = 1200.0;
const PAGES: &str = "pages";

#[derive(Serialize, Deserialize)]
pub(crate) struct Picture {
    pub media_type: String,
    pub base64: String,
}

impl Picture {
    fn new(format: ImageFormat, bytes: &[u8]) -> Self {
        Self { media_type: format.to_mime_type().to_owned(), base64: STANDARD.encode(bytes) }
    }

    pub fn bytes(&self) -> Vec<u8> {
        STANDARD.decode(&self.base64).unwrap_or_default()
    }

    fn encode(image: &DynamicImage) -> Parsed<Self> {
        let (mut format, mut bytes) = (ImageFormat::Png, Vec::new());
        image.write_to(Cursor::new(&mut bytes), format)?;
        if bytes.len() > MAX_BYTES {
            (format, bytes) = (ImageFormat::Jpeg, Vec::new());
            image.to_rgb8().write_to(&mut Cursor::new(&mut bytes), format)?;
        }
        Ok(Self::new(format, &bytes))
    }
}

/// The first of one file's pages, or of the strips of a tall image.
#[derive(Serialize, Deserialize)]
pub(crate) struct Pictures {
    pub first: Vec<Picture>,
    pub total: usize,
}

impl Pictures {
    /// A tall image, such as a screenshot of a whole page, is cut into strips, as its text would not survive scaling.
    pub fn of_image(bytes: &[u8], most: usize) -> Result<Self, String> {
        within_limits(|| {
            let format = image::guess_format(bytes)?;
            let (width, height) =
                ImageReader::with_format(Cursor::new(bytes), format).into_dimensions()?;
            if width.max(height) <= MAX_SIDE && bytes.len() <= MAX_BYTES {
                return Ok(Self { first: vec![Picture::new(format, bytes)], total: 1 });
            }
            let image = image::load_from_memory(bytes)?;
            let strip = if height > 2 * width { width.max(MAX_SIDE) } else { height };
            let tops = (0..height).step_by(strip as usize);
            let picture = |top| {
                let part = image.crop_imm(0, top, width, strip);
                Picture::encode(&if part.width().max(part.height()) > MAX_SIDE {
                    part.thumbnail(MAX_SIDE, MAX_SIDE)
                } else {
                    part
                })
            };
            Ok(Self {
                total: tops.len(),
                first: tops.take(most).map(picture).collect::<Parsed<_>>()?,
            })
        })
    }

    /// Where an attempt keeps the pages that were laid out for the judge, of the file with this content.
    fn place(content: &[u8]) -> String {
        format!("{PAGES}/{}.json", testbay_base::tree::Checksum::of(content).hex())
    }

    pub fn keep(&self, attempt: &Dir, content: &[u8]) -> Result<(), IoError> {
        let place = Self::place(content);
        let (folder, name) = attempt.clear_path(place.as_ref())?;
        folder.write_plain(name, serde_json::json!(self).to_string().as_bytes(), false)
    }

    pub fn kept(attempt: &Dir, content: &[u8]) -> Option<Self> {
        serde_json::from_slice(&attempt.read(Self::place(content), super::MAX_FILE_BYTES).ok()?)
            .ok()
    }

    pub fn of_pdf(bytes: &[u8], most: usize) -> Result<Self, String> {
        within_limits(|| {
            let pdf = super::pdf::open(bytes)?;
            let (cache, mut first) = (RenderCache::new(), Vec::new());
            for page in pdf.pages().iter().take(most) {
                let (width, height) = page.render_dimensions();
                let scale = PAGE_SIDE / width.max(height);
                let size = PixmapSettings { x_scale: scale, y_scale: scale, bg_color: WHITE };
                let pixels = hayro::render(
                    page,
                    &cache,
                    &Default::default(),
                    &RenderSettings::default(),
                    &size,
                );
                first.push(Picture::new(ImageFormat::Png, &pixels.into_png()?));
            }
            Ok(Self { first, total: pdf.pages().len() })
        })
    }
}
