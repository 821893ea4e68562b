import pytest

from trialrun._core.errors import UsageError
from trialrun._models.local.gguf_files import choose_files

SPLIT = ["Q4_K_M/m-Q4_K_M-00001-of-00002.gguf", "Q4_K_M/m-Q4_K_M-00002-of-00002.gguf"]


@pytest.mark.parametrize(
    ("files", "quantisation", "chosen"),
    [
        pytest.param(["m-Q8_0.gguf", "m-Q4_K_M.gguf", "m-Q2_K.gguf"], None, ["m-Q4_K_M.gguf"], id="prefers Q4_K_M"),
        pytest.param(["m-f16.gguf", "m-q8_0.gguf", "m-q2_k.gguf"], None, ["m-q8_0.gguf"], id="next best"),
        pytest.param(["m.Q8_0.gguf", "m.Q4_K_M.gguf"], "Q8_0", ["m.Q8_0.gguf"], id="asked for"),
        pytest.param(["m-BF16.gguf", "model-F16.gguf"], "F16", ["model-F16.gguf"], id="F16 is not BF16"),
        pytest.param(["m-Q6_K_L.gguf", "model-Q6_K.gguf"], "Q6_K", ["model-Q6_K.gguf"], id="Q6_K is not Q6_K_L"),
        pytest.param(["mmproj-Q4_K_M.gguf", "m-F16.gguf"], None, ["m-F16.gguf"], id="skips the projector"),
        pytest.param([*reversed(SPLIT), "m-Q8_0.gguf"], None, SPLIT, id="split"),
        pytest.param(["m-00001-of-00002.gguf", "m-00002-of-00002.gguf", "m.gguf"], None, ["m.gguf"], id="also whole"),
        pytest.param(["model.safetensors", "mmproj-F16.gguf"], "Q8_0", [], id="no model"),
    ],
)
def test_choice(files: list[str], quantisation: str | None, chosen: list[str]) -> None:
    assert choose_files("acme/m", files, quantisation) == chosen


def test_a_missing_quantisation_lists_the_others() -> None:
    with pytest.raises(UsageError, match=r"acme/m has no Q5_0 file.*IQ4_XS, Q8_0"):
        choose_files("acme/m", ["m-Q8_0.gguf", "m-IQ4_XS.gguf"], "Q5_0")
