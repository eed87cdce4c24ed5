use super::overlay::overlay;
use super::*;

/// A prefill worker of an FP8 model on Hopper, with tp 4 over 2 KV heads.
struct Sample;

impl Facts for Sample {
    fn get(&self, fact: Fact) -> Value<'_> {
        match fact {
            Fact::Worker(WorkerFact::Role) => "prefill".into(),
            Fact::Worker(WorkerFact::Quant) => "fp8_block".into(),
            Fact::Worker(WorkerFact::MoeKernel) => "triton".into(),
            Fact::Worker(WorkerFact::Sm) => 90.into(),
            Fact::Worker(WorkerFact::Tp) => 4.into(),
            Fact::Model(ModelFact::KvHeads) => 2.into(),
            _ => false.into(),
        }
    }
}

#[test]
fn a_condition_holds_when_every_term_does() {
    for (text, expected) in [
        ("", true),
        ("tp !all_to_all", true),
        ("all_to_all", false),
        ("sm>=90 sm<=90 sm=90 sm<91 sm>89", true),
        ("sm%4 !sm%9", true),
        ("sm>90", false),
        ("sm!=90", false),
        ("tp>kv_heads", true),
        ("tp<=kv_heads", false),
        ("role!=aggregated quant=bf16|fp8_block", true),
        ("role=prefill quant!=bf16|fp8_block", false),
        ("moe_kernel=triton", true),
    ] {
        let condition = Condition::<{ stage::KERNELS }>::try_from(text.to_owned()).unwrap();
        assert_eq!(condition.holds(&Sample), expected, "{text}");
    }
}

#[test]
fn a_faulty_condition_is_refused_on_load() {
    for (text, cause) in [
        (
            "recurent",
            "unknown fact `recurent`; the nearest is `recurrent`",
        ),
        ("quant=fp8", "unknown quant `fp8`"),
        ("kv>bf16", "words are compared by"),
        ("quant%128", "only a number"),
        ("tp>many", "needs a number"),
        ("all_to_all", "not yet known"),
        ("tp!=peer_tp", "not yet known"),
    ] {
        let error = Condition::<{ stage::WORKER }>::try_from(text.to_owned()).unwrap_err();
        assert!(error.to_string().contains(cause), "{text}: {error}");
    }
    let line = toml::from_str::<Line>("add = '--tp {{tensor}}'");
    assert!(
        line.unwrap_err()
            .to_string()
            .contains("unknown fact `tensor`")
    );
}

#[test]
fn an_overlay_merges_tables_and_edits_lists() {
    let table = |text: &str| toml::from_str::<toml::Table>(text).unwrap();
    let base = table("[a]\nkept = 1\nset = 2\nlist = [{ x = 1, y = 1 }, { x = 2 }, { x = 3 }]");
    let mut laid = base.clone();
    let changes = "[a]\nset = 5\n[a.list]\nremove = [{ x = 1 }]\nprepend = [0]\nappend = [9]\n\
                   replace = [{ old = { x = 2 }, new = { z = 2 } }]";
    overlay(&mut laid, table(changes)).unwrap();
    let expected = "[a]\nkept = 1\nset = 5\nlist = [0, { z = 2 }, { x = 3 }, 9]";
    assert_eq!(laid, table(expected));

    let stale = overlay(&mut base.clone(), table("a.list.remove = [{ x = 7 }]"));
    assert!(stale.unwrap_err().to_string().starts_with("a: list: "));
}

#[test]
fn releases_are_in_order_and_each_refusal_has_a_source() {
    let versions =
        |name| Vec::from_iter(Engine::releases(name).unwrap().iter().map(|e| &e.version));
    assert_eq!(versions("vllm")[..2], ["0.24.0", "0.35.0"]);
    assert_eq!(versions("SGL")[..2], ["0.5.14", "1.0.1"]);
    for engine in Engine::built_in().unwrap() {
        let releases = Engine::releases(&engine.name).unwrap();
        for refusal in releases.iter().flat_map(|release| &release.refusals) {
            assert!(refusal.source.len() > 5, "{:?}", refusal.rule);
            assert!(refusal.reason.ends_with('.'), "{:?}", refusal.rule);
        }
    }
}

#[test]
fn every_architecture_that_a_profile_names_is_known() {
    let known = crate::model::families().unwrap();
    let folders = release::PROFILES.dirs();
    let named =
        Vec::from_iter(folders.flat_map(|folder| release::compared_with("architecture", folder)));
    assert!(named.contains(&"GptOssForCausalLM"));
    for name in named {
        assert!(known.iter().any(|(known, _)| known == name), "{name}");
    }
}

#[test]
fn each_engine_has_its_folder_s_name() {
    for releases in Engine::all_releases().unwrap() {
        let engine = &releases[0];
        assert!(Engine::is_name(&engine.name), "{}", engine.name);
        assert!(!engine.aliases.iter().any(|alias| Engine::is_name(alias)));
    }
}
