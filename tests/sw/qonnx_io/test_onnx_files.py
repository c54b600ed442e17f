"""QONNX files that have been cleaned up, edited or damaged."""

import numpy as np
import onnx
import pytest
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.util.cleanup import cleanup_model

from unhaze import golden
from unhaze.errors import UnhazeError, UnsupportedError
from unhaze.nets import exact
from unhaze.qonnx_io import chain, importer
from unhaze.qonnx_io.export import export
from unhaze.qonnx_io.importer import import_graph

from .sketches import SIZE, Sketch, calibrated, picture

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def tagged():
    return export(
        calibrated(Sketch(lambda n, x: n.layer(exact.Equalise)(x, 2**-8))), SIZE
    ).SerializeToString()


def test_a_tag_survives_cleanup_but_cannot_lie(tagged):
    model = onnx.ModelProto.FromString(tagged)
    onnx.checker.check_model(model)
    cleaned = import_graph(cleanup_model(ModelWrapper(tagged)).model)
    expected = chain.run_qonnx(model, picture(SIZE))["result"][0] * 256
    np.testing.assert_array_equal(golden.run(cleaned, picture(SIZE)), expected)
    [node for node in model.graph.node if node.op_type == "Round"][-1].op_type = "Floor"
    with pytest.raises(UnsupportedError, match="not the ones that its tag describes"):
        import_graph(model)


def test_bad_files_are_refused(tagged, tmp_path):
    model, path = onnx.ModelProto.FromString(tagged), tmp_path / "model.onnx"
    onnx.helper.set_model_props(model, {importer.VERSION_KEY: str(importer.VERSION + 1)})
    with pytest.raises(UnhazeError, match="upgrade unhaze"):
        import_graph(model)
    for data in (b"", b"not a model", tagged[: len(tagged) // 2]):
        path.write_bytes(data)
        with pytest.raises(UnhazeError, match="damaged, or is not an ONNX file"):
            import_graph(path)
    path.write_bytes(tagged.replace(np.zeros(256).tobytes(), np.ones(256).tobytes(), 1))
    with pytest.raises(UnhazeError, match="fails its checksum"):
        import_graph(path)


def test_only_a_faulty_file_is_called_damaged(tagged, monkeypatch):
    model = onnx.ModelProto.FromString(tagged)
    model.graph.node[0].input[1] = "missing"
    with pytest.raises(UnhazeError, match="the ONNX graph is damaged"):
        import_graph(model)
    monkeypatch.setattr(importer, "tidy", lambda graph: len(None))
    with pytest.raises(UnhazeError, match=r"TypeError.*a fault in unhaze"):
        import_graph(onnx.ModelProto.FromString(tagged))
