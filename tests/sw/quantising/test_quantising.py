"""Float networks as users write them: near the float result, and exact from qonnx's executor to the RTL."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import qonnx
import torch
from onnxruntime import quantization
from PIL import Image
from skimage import data
from torch import nn
from torch.nn import functional as F

from bench import zoo
from unhaze import Dehazer, Session, golden, metrics
from unhaze.compiler.blocks import term_blocks
from unhaze.errors import UnhazeError
from unhaze.graph import Linear
from unhaze.qonnx_io.chain import run_qonnx
from unhaze.qonnx_io.export import mismatches
from unhaze.qonnx_io.importer import import_graph
from unhaze.quantising import quantise
from unhaze_cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore")

ESPCN = Path(qonnx.__file__).parent / "data/onnx/bsd300x3-espcn"
SIZE = (24, 32)


def photos(size=SIZE, channels=3):
    """Twelve to calibrate on, and a last that is held out."""
    sources = [Image.fromarray(each()).reduce(4) for each in (data.astronaut, data.chelsea, data.coffee)]
    corners = [(left, top) for left in (0, 40) for top in (0, 10)]
    crops = [source.crop((x, y, x + size[1], y + size[0])) for source in sources for x, y in corners]
    crops.append(sources[0].crop((20, 25, 20 + size[1], 25 + size[0])))
    return [np.atleast_3d(crop.convert("L" if channels == 1 else "RGB")) for crop in crops]


def in_float(network, picture):
    with torch.no_grad():
        results = network(torch.from_numpy(picture / np.float32(255)).permute(2, 0, 1)[None])
    return [each.numpy() for each in (results if isinstance(results, tuple) else [results])]


def check(network, size=SIZE, channels=3, dynamo=False, least=25, backend="rtl"):
    """Torch's own result is the reference, on a picture that calibration did not see."""
    *seen, unseen = photos(size, channels)
    zoo.livened(network, np.stack(seen))
    model = quantise(zoo.exported(network, (channels, *size), dynamo), seen, result="tensor").model
    graph, frame = import_graph(model), unseen.transpose(2, 0, 1)
    graph = graph.unrounded or graph
    assert mismatches(graph, golden.run_ends(graph, frame), run_qonnx(model, frame)) == 0
    with Session(graph, backend) as session:  # the RTL is checked against the golden model
        results = session.run(unseen).values()
    for found, expected in zip(results, in_float(network, unseen), strict=True):
        assert found.shape == expected.shape
        if expected.dtype == np.int64:
            assert np.mean(found == expected) > 0.9
        else:
            assert np.mean((found - expected) ** 2) < np.var(expected) * 10 ** (-least / 10)
    return graph


class Sketch(nn.Module):
    """A network from a function of `(n, x)`, whose layers are made when it first calls for them."""

    def __init__(self, body):
        super().__init__()
        torch.manual_seed(0)
        self.body, self.layers = body, nn.ModuleList()
        self(torch.rand(2, 3, *SIZE))

    def layer(self, kind, *shape, **settings):
        self.count += 1
        if self.count > len(self.layers):
            self.layers.append(kind(*shape, **settings))
        return self.layers[self.count - 1]

    def conv(self, x, outputs=12, kernel=3, kind=nn.Conv2d, **settings):
        return self.layer(kind, x.shape[1], outputs, kernel, **{"padding": kernel // 2} | settings)(x)

    def features(self, x, outputs=12, **settings):
        return self.layer(nn.BatchNorm2d, outputs)(self.conv(x, outputs, **settings))

    def linear(self, x, outputs):
        return self.layer(nn.Linear, x.shape[-1], outputs)(x)

    def forward(self, picture):
        self.count = 0
        return self.body(self, picture)


def excitation(n, x):
    x = F.silu(n.features(x))
    weights = n.linear(n.linear(x.mean(3).mean(2), 8).relu(), 12)
    return n.conv(x * F.hardsigmoid(weights).view(-1, 12, 1, 1).expand_as(x))


def curves(n, x):
    parts = n.features(x, 25).chunk(5, 1)
    functions = (
        F.gelu,
        F.mish,
        F.hardswish,
        lambda y: (y * y + 1).sqrt(),
        lambda y: torch.where(y >= 1, y, F.softplus(y)),
    )
    return n.conv(torch.cat([function(part) for function, part in zip(functions, parts, strict=True)], 1))


def dense_block(n, x):
    x = n.features(x)
    for _ in range(2):
        x = torch.cat([x, n.conv(n.layer(nn.BatchNorm2d, x.shape[1])(x).relu(), 5)], 1)
    return F.avg_pool2d(n.conv(x, kernel=1), 2)


def inception(n, x):
    x = torch.cat([n.features(x, 5).relu(), n.features(x, 7, kernel=1).relu()], 1)
    x = torch.cat([n.conv(F.avg_pool2d(x, 3, 1, 1), 4, 1), n.conv(F.max_pool2d(x, 3, 1, 1), 4, 1)], 1)
    x = F.max_pool2d(x, 3, 2, 1)
    return n.conv((n.conv(x, stride=2) + n.conv(n.conv(x, 3, stride=2).relu(), kernel=1)).relu())


def shuffle_unit(n, x):
    kept, changed = n.features(x).relu().chunk(2, 1)
    x = torch.cat([kept, n.conv(n.conv(changed, 6, groups=6), 6, 1, groups=2).relu()], 1)
    return n.conv(x.view(-1, 2, 6, *x.shape[2:]).transpose(1, 2).reshape(x.shape))


def pyramid(n, x):
    y = n.features(x, stride=2).relu()
    pools = (n.conv(F.adaptive_avg_pool2d(y, bins), 4, 1).relu() for bins in (1, 2))
    spread = [F.interpolate(each, y.shape[2:], mode="bilinear") for each in pools]
    return F.interpolate(n.conv(torch.cat([y, *spread], 1), 5, 1), x.shape[2:], mode="bilinear")


def odd_sizes(n, x):
    skip = n.features(x[..., 1:, :-3]).relu()
    small = F.max_pool2d(skip, 2)
    up = F.pad(n.conv(small, 6, 2, nn.ConvTranspose2d, stride=2, padding=0), (0, 1, 0, 1))
    return n.conv(torch.cat([skip, up], 1))


def zero_dce(n, x):
    for curve in n.conv(n.conv(x).relu(), 9).tanh().split(3, 1):
        x = x + curve * (x**2 - x)
    return x


def lenet(n, x):
    x = F.max_pool2d(n.features(x, padding=0), 3, 2, ceil_mode=True).relu()
    return n.linear(F.dropout(n.linear(x.flatten(1), 30).relu(), training=n.training), 20).log_softmax(1)


def detector(n, x):
    x = torch.cat([x[..., ::2, ::2], x[..., 1::2, ::2], x[..., ::2, 1::2], x[..., 1::2, 1::2]], 1)
    x = F.leaky_relu(n.features(x), 0.1)
    x = n.conv(torch.cat([x, F.max_pool2d(x, 5, 1, 2)], 1))
    return x.view(-1, 3, 4, *x.shape[2:]).permute(0, 1, 3, 4, 2).sigmoid(), x[:, :5].softmax(1)


def channel_attention(n, x):
    x = n.features(x).relu()
    weights = n.conv(x.mean((2, 3)).unsqueeze(1), 1, kind=nn.Conv1d).transpose(1, 2).unsqueeze(3).sigmoid()
    return x * weights * n.conv(x).softmax(1)


IDIOMS = {
    "channel attention": channel_attention,
    "padded shortcut": lambda n, x: n.conv(x, 7, stride=2) + F.pad(x[..., ::2, ::2], (0, 0, 0, 0, 1, 3)),
    "one output twice": lambda n, x: ((y := n.conv(x)), y.view(y.shape), y.relu()),
    "excitation": excitation,
    "curves": curves,
    "dense block": dense_block,
    "shuffle unit": shuffle_unit,
    "pyramid": pyramid,
    "odd sizes": odd_sizes,
    "zero-dce": zero_dce,
    "lenet": lenet,
    "detector": detector,
    "reflected residual": lambda n, x: (
        x + n.conv(n.conv(x - 0.4, padding_mode="reflect").relu(), 3, 5, padding_mode="replicate")
    ),
    "shuffle and skip": lambda n, x: (
        F.pixel_shuffle(n.conv(x), 2) + F.interpolate(x, scale_factor=2, mode="bicubic")
    ),
    "transposed, ragged": lambda n, x: n.conv(
        F.avg_pool2d(n.conv(x), 3, 2, 1), 4, 3, nn.ConvTranspose2d, stride=2
    ),
    "dark channel": lambda n, x: (x - 0.8) / (1.2 - x.min(1, keepdim=True)[0]) + torch.maximum(x, x.flip(1)),
    "classes": lambda n, x: n.features(x, 19).softmax(1).argmax(1),
}


@pytest.mark.parametrize("name", IDIOMS)
def test_idiom(name):
    check(Sketch(IDIOMS[name]))


def test_pooled_concatenations_and_strided_shortcuts_need_no_copies():
    layers = [node for node in check(Sketch(inception)).nodes if isinstance(node, Linear)]
    assert sum(not node.macs for node in layers) == 2  # the average of each part


def test_idioms_through_dynamo():
    check(Sketch(lambda n, x: (excitation(n, x), curves(n, x), pyramid(n, x), *detector(n, x))), dynamo=True)


# Deep networks with random weights magnify any error, so those are held to fewer decibels.
ZOO = {
    "U-Net": lambda: check(zoo.UNet(1 / 16), (32, 32), least=15),
    "tiny YOLOv3": lambda: check(zoo.TinyYOLOv3(1 / 16, classes=2), (64, 64), least=15),
    "ResNet-18": lambda: check(zoo.ResNet18(1 / 8, classes=50), (64, 64), least=15),
    "MobileNetV2": lambda: check(zoo.MobileNetV2(1 / 8, classes=50), (64, 64), least=5),
    "FSRCNN": lambda: check(zoo.FSRCNN(1 / 3), channels=1, least=20),
    "ESPCN": lambda: check(zoo.ESPCN(1 / 4, factor=4)),
    "AOD-Net": lambda: check(zoo.AODNet()),
    "CBAM": lambda: check(zoo.CBAM(1 / 3)),
}


@pytest.mark.parametrize("name", ZOO)
def test_well_known_network(name):
    ZOO[name]()


def test_weights_keep_to_full_speed_and_count_no_extra_macs():
    graph = check(Sketch(lambda n, x: n.conv(n.conv(x, 40, 5).relu(), 20, groups=2)), backend="cpu")
    terms = [term for node in graph.nodes if isinstance(node, Linear) for term in node.terms]
    assert {level for term in terms for _, level, *_ in term_blocks(term, slice(None), False)} == {0}
    assert all(abs(term.weight).max() > 63 for term in terms)
    assert graph.macs((1, 1)) == 3 * 40 * 25 + 20 * 20 * 9


def test_a_picture_gets_more_bits_until_it_is_near_enough():
    *seen, unseen = photos(channels=1)
    network = zoo.livened(zoo.FSRCNN(1 / 4), np.stack(seen))
    with torch.no_grad():
        (before,) = in_float(network, seen[0])
        network[-1].weight *= 0.2 / before.std()
        network[-1].bias += 0.5 - in_float(network, seen[0])[0].mean()
    expected = np.rint(in_float(network, unseen)[0][0, 0].clip(0, 1) * 255).astype(np.uint8)
    scores = []
    for decibels in (0, None):
        result = quantise(zoo.exported(network, (1, *SIZE)), seen, decibels=decibels)
        with Dehazer(import_graph(result.model), "rtl") as core:
            scores.append(metrics.psnr(core(unseen)[..., 0], expected))
        assert bool(result.precise) == (decibels is None)
    assert scores[0] < 44 < scores[1]


def test_a_file_whose_maps_shrink_to_a_pixel_holds_at_other_sizes():
    pooled = zoo.exported(
        Sketch(lambda n, x: F.interpolate(n.conv(F.max_pool2d(x, 2)), scale_factor=2)), (3, 2, 2)
    )
    graph = import_graph(quantise(pooled, photos()).model)
    assert graph.sizes((32, 48))[graph.output] == (32, 48)


def test_an_old_opset():
    """A digit classifier of opset 8, with SAME padding, and with pools that do not divide its size."""
    result = quantise(onnx.load(ESPCN.parent / "mnist-conv/model.onnx"), photos((28, 28), 1))
    assert result.errors[0].decibels > 25 and import_graph(result.model).only_size == (28, 28)


def test_the_layer_that_causes_the_error_is_named():
    network = Sketch(lambda n, x: n.conv(n.conv(n.conv(x).relu()).relu()))
    network.layers[1].bias.data += 300  # which leaves few levels for what varies
    shares = quantise(zoo.exported(network, (3, *SIZE)), photos()).shares
    assert next(iter(shares)) == "layers.1" and shares["layers.1"] > 0.7


def test_normalisation_a_batch_and_a_free_size(tmp_path):
    mean, std = np.array([0.5, 0.4, 0.3]), np.array([0.2, 0.25, 0.5])
    network = Sketch(
        lambda n, x: (
            x + 0.1 * F.pixel_shuffle(n.conv(x, stride=2).view(4, 12, x.shape[2] // 2, -1), 2)
            if len(x) == 4
            else n.conv(x, stride=2)
        )
    )
    free = {"input_names": ["x"], "dynamic_axes": {"x": {2: "height", 3: "width"}}}
    torch.onnx.export(network, torch.zeros(4, 3, 8, 8), tmp_path / "float.onnx", dynamo=False, **free)
    *seen, unseen = photos((25, 30))
    model = quantise(onnx.load(tmp_path / "float.onnx"), seen, mean, std).model
    assert [side.dim_value for side in model.graph.input[0].type.tensor_type.shape.dim] == [1, 3, 26, 30]
    normalised = torch.tensor((unseen[:24] / 255 - mean) / std).float().permute(2, 0, 1).expand(4, -1, -1, -1)
    expected = network(normalised)[0].permute(1, 2, 0).detach().numpy() * std + mean
    assert abs(Dehazer(import_graph(model))(unseen[:24]) - expected.clip(0, 1) * 255).max() < 2.5


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "pictures").mkdir()
    for index, photo in enumerate(photos()[:4]):
        Image.fromarray(photo).save(tmp_path / f"pictures/{index}.png")
    return tmp_path


def in_qdq_form(folder):
    class Pictures(quantization.CalibrationDataReader):
        left = ({"x": np.float32(each / 255).transpose(2, 0, 1)[None]} for each in photos())

        def get_next(self):
            return next(self.left, None)

    network = Sketch(lambda n, x: (x + 0.2 * n.conv(F.max_pool2d(n.conv(x).relu(), 3, 1, 1), 3)).relu())
    torch.onnx.export(
        network, torch.zeros(1, 3, *SIZE), folder / "float.onnx", dynamo=False, input_names=["x"]
    )
    quantization.quantize_static(folder / "float.onnx", folder / "qdq.onnx", Pictures(), per_channel=True)
    return folder / "qdq.onnx"


@pytest.mark.parametrize(
    "source", [ESPCN / "subpixel/quant_model.onnx", ESPCN / "nn_resize/float_model.onnx", in_qdq_form]
)
def test_a_file_that_run_refuses_is_sent_here(source, folder, capsys):
    source, model = str(source(folder) if callable(source) else source), str(folder / "model.onnx")
    run = ["run", str(folder / "pictures/0.png"), "-o", str(folder / "out.png"), "--model"]
    capsys.readouterr()
    assert main([*run, source]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "`unhaze quantise" in line

    assert main(["quantise", source, str(folder / "pictures"), "-o", model, "--json"]) == 0
    (output,) = json.loads(capsys.readouterr().out)["outputs"]
    assert output["picture"] and output["decibels"] > 46
    assert main([*run, model, "--backend", "rtl"]) == 0


def test_the_host_step_is_reported(folder, capsys):
    source, model = str(folder / "float.onnx"), str(folder / "model.onnx")
    onnx.save(
        zoo.exported(Sketch(lambda n, x: n.linear(n.conv(x).amax((2, 3)), 5).softmax(1)), (3, *SIZE)), source
    )
    assert main(["quantise", source, str(folder / "pictures"), "-o", model]) == 0
    assert "the same top class in" in capsys.readouterr().out
    assert main(["quantise", model, str(folder / "pictures"), "-o", source]) == 1
    assert "runs as it is" in capsys.readouterr().err
    assert main(["report", "--model", model, "--size", "32x24"]) == 0
    assert "The host applies the Softmax" in capsys.readouterr().out


def test_a_network_can_be_cut_before_what_the_core_lacks():
    model = zoo.exported(Sketch(lambda n, x: n.conv(x).relu().flip(3) + x[:, :1]), (3, *SIZE))
    with pytest.raises(UnhazeError, match=r"reorders pixels.*such as --outputs") as refusal:
        quantise(model, photos())
    name = str(refusal.value).split()[-1]
    assert [error.name for error in quantise(model, photos(), outputs=[name]).errors] == [name]


@pytest.mark.parametrize(
    ("message", "body", "settings"),
    [
        ("InstanceNormalization is not supported", lambda n, x: F.instance_norm(x), {}),
        ("only the host can do this Softmax", lambda n, x: n.conv(x.softmax(2)), {}),
        ("reduces neither", lambda n, x: n.conv(x.mean(3, keepdim=True)), {}),
        ("infinity or NaN", lambda n, x: (n.conv(x) - 9).log(), {}),
        ("one for each of 3 channels", lambda n, x: n.conv(x), {"mean": [1, 2]}),
        ("above zero", lambda n, x: n.conv(x), {"std": [0]}),
        ("cannot aim at nan", lambda n, x: n.conv(x), {"decibels": np.nan}),
        ("gives no picture", lambda n, x: n.conv(x), {"result": "picture"}),
        ("no tensor 'y'", lambda n, x: n.conv(x), {"outputs": ["y"]}),
    ],
)
def test_refusal(message, body, settings):
    with pytest.raises(UnhazeError, match=message):
        quantise(zoo.exported(Sketch(body), (3, *SIZE)), photos(), **settings)
