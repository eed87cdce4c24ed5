use super::*;

const SHEET: &str = "name = 'x1'\nmemory_gib = 288\nbandwidth_gb_s = 5000\nbf16_tflops = 1000\n\
                     fp8_tflops = 2000\nlink_gb_s = 450\n";

fn from_text(text: &str) -> Result<Gpu> {
    Gpu::from_sheet(&DataSheet::parse(Path::new("x1.toml"), text)?)
}

#[test]
fn built_in_gpus_answer_to_their_device_names() {
    assert_eq!(Gpu::measured().unwrap().len(), 9);
    for name in ["H100", "h100_sxm", "NVIDIA H100 80GB HBM3"] {
        assert_eq!(Gpu::load(name).unwrap().name, "h100");
    }
    assert_eq!(Gpu::load("NVIDIA GB200").unwrap().domain, 72);
    assert!(Gpu::load("b20").unwrap_err().to_string().contains("`b200`"));
}

#[test]
fn a_sheet_without_like_takes_the_nearest_gpu() {
    let gpu = from_text(SHEET).unwrap();
    assert_eq!((gpu.like.as_deref(), gpu.sm), (Some("h200"), 90));
    let told = from_text(&format!("{SHEET}like = 'B200'")).unwrap();
    assert_eq!((told.like.as_deref(), told.sm), (Some("b200"), 100));
}

#[test]
fn figures_in_the_wrong_unit_are_refused() {
    for wrong in ["5e12", "0", "-1", "nan", "inf"] {
        let error = from_text(&SHEET.replace("5000", wrong)).unwrap_err();
        assert!(error.to_string().contains("bandwidth_gb_s"), "{error}");
    }
}

#[test]
fn every_field_can_be_changed() {
    let gpu = Gpu::load("b200").unwrap();
    for field in Gpu::FIELDS {
        assert_ne!(gpu.with_field(field, 123.0).unwrap(), gpu, "{field}");
    }
    let hopper = Gpu::load("h100").unwrap();
    assert!(hopper.with_field("gpu_fp4_tflops", 4000.0).is_err());
}

#[test]
fn a_figure_that_may_be_in_another_unit_gets_a_warning() {
    assert_eq!(from_text(SHEET).unwrap().unit_warning(), None);
    let in_terabytes = from_text(&SHEET.replace("5000", "5")).unwrap();
    assert!(
        in_terabytes
            .unit_warning()
            .unwrap()
            .contains("`bandwidth_gb_s`")
    );
    assert!(from_text(&format!("{SHEET}sm = 9")).is_err());
}
