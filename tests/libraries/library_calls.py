"""Calls of the layers and functions that the libraries' summaries have, in the form of `torch_calls`."""

import re

from tests.libraries.torch_calls import Call

_SEQUENCE, _IMAGE = (4, 4, 4), (4, 4, 4, 4)


def _calls(setup, *calls, shape=(4, 4), forward="layer(x)"):
    """Each is a function's call, a layer's constructor, or a constructor with its own call."""
    library = re.match(r"import (\w+)", setup)[1]
    for call in calls:
        is_layer = isinstance(call, tuple) or call.partition("(")[0].rpartition(".")[2][0].isupper()
        layer, result = call if isinstance(call, tuple) else (call, forward) if is_layer else ("", call)
        yield Call(library, layer, result, shape, setup)


CALLS = [
    *_calls(
        "import dgl, dgl.nn.pytorch as layers\ngraph = dgl.add_self_loop(dgl.graph(([0, 1, 2, 3], [1, 2, 3, 0])))",
        "layers.GraphConv(4, 8)",
        "layers.GraphConv(4, 2)",
        "layers.GraphConv(4, 8, norm='none')",
        "layers.GraphConv(4, 2, norm='none')",
        "layers.GraphConv(4, 2, norm='right')",
        "layers.GraphConv(4, 8, activation=F.relu)",
        "layers.SAGEConv(4, 8, 'mean')",
        "layers.SAGEConv(4, 8, 'pool')",
        "layers.SAGEConv(4, 8, 'gcn')",
        "layers.SAGEConv(4, 2, 'gcn')",
        "layers.SAGEConv(4, 8, 'mean', feat_drop=0.5)",
        "layers.SAGEConv(4, 8, 'mean', activation=F.relu)",
        "layers.SAGEConv(4, 8, 'mean', norm=nn.Tanh())",
        "layers.GATConv(4, 8, 2)",
        "layers.GATConv(4, 8, 2, feat_drop=0.5)",
        "layers.GATConv(4, 8, 2, activation=F.relu)",
        ("layers.GATConv(4, 8, 2)", "layer(graph, x, get_attention=True)"),
        "layers.GATv2Conv(4, 8, 2)",
        "layers.GINConv(nn.Linear(4, 4), 'sum')",
        "layers.GINConv(nn.Linear(4, 4), 'sum', learn_eps=True)",
        "layers.GINConv(nn.Linear(4, 4), 'sum', 0, True)",
        "layers.GINConv(None, 'max', activation=F.relu)",
        "layers.SumPooling()",
        "layers.AvgPooling()",
        "layers.MaxPooling()",
        forward="layer(graph, x)",
    ),
    *_calls(
        "import torch_scatter",
        *(f"torch_scatter.scatter_{name}(x, labels, 0)" for name in ("sum", "add", "mean", "max", "min", "softmax")),
        *(f"torch_scatter.scatter_{name}(x, labels, 0, out=second)" for name in ("sum", "mean")),
        *(f"torch_scatter.scatter(x, labels, 0, reduce='{name}')" for name in ("sum", "mean", "max", "min", "mul")),
    ),
    *_calls(
        "import torch_geometric.nn as layers, torch_geometric.utils as utils",
        *(f"utils.scatter(x, labels, reduce='{name}')" for name in ("sum", "mean", "max", "min", "mul")),
        "utils.softmax(x, labels)",
        *(f"layers.global_{name}_pool(x, labels)" for name in ("add", "mean", "max")),
        *(f"layers.{name}Conv(4, 8)" for name in ("GCN", "SAGE", "Graph", "SG", "TAG", "GAT", "GATv2", "Transformer")),
        "layers.ChebConv(4, 8, 2)",
        "layers.GATConv(4, 8, heads=2, concat=False)",
        ("layers.GATConv(4, 8)", "layer(x, edges, return_attention_weights=True)"),
        ("layers.GCNConv(4, 8)", "layer(x, edges, weights)"),
        ("layers.RGCNConv(4, 8, 2)", "layer(x, edges, labels)"),
        "layers.GINConv(nn.Linear(4, 4))",
        "layers.GINConv(nn.Linear(4, 4), train_eps=True)",
        ("layers.GINEConv(nn.Linear(4, 4))", "layer(x, edges, second)"),
        ("layers.Linear(4, 8)", "layer(x)"),
        ("layers.BatchNorm(4)", "layer(x)"),
        forward="layer(x, edges)",
    ),
    *_calls(
        "import einops, einops.layers.torch as layers",
        "einops.rearrange(x, 'a b c -> c b a')",
        "einops.rearrange(x, 'a b c -> (a b) c')",
        "einops.rearrange(x, 'a b c -> (b a) c')",
        "einops.rearrange([x, second], 'n a b c -> (n a) b c')",
        "einops.repeat(x, 'a b c -> a b c n', n=1)",
        "einops.repeat(x, 'a b c -> a b (c n)', n=2)",
        *(f"einops.reduce(x, 'a b c -> a b', '{name}')" for name in ("sum", "mean", "max", "min", "prod")),
        "einops.einsum(x, second, 'a b c, a c d -> a b d')",
        "einops.pack([x, second], 'a * c')",
        "einops.unpack(x, [[1], [3]], 'a * c')[0]",
        "layers.Rearrange('a b c -> a (b c)')",
        "layers.Reduce('a b c -> a b', 'max')",
        shape=_SEQUENCE,
    ),
    *_calls(
        "import timm.layers as layers, timm.loss as losses, timm.models.vision_transformer as vit",
        "layers.DropPath(0.0)",
        "layers.DropPath(0.5)",
        "layers.drop_path(x, 0.5, True)",
        "layers.Mlp(4, 8)",
        "layers.Mlp(4, 8, drop=0.5)",
        "vit.Attention(4, 2)",
        "vit.Block(4, 2)",
        shape=_SEQUENCE,
    ),
    *_calls(
        "import timm.layers as layers, timm.models.vision_transformer as vit",
        "layers.PatchEmbed(4, 2, 4, 8)",
        "vit.VisionTransformer(4, 2, 4, 2, embed_dim=4, depth=1, num_heads=2)",
        shape=_IMAGE,
    ),
    *_calls(
        "import timm.loss as losses",
        ("losses.SoftTargetCrossEntropy()", "layer(x, truth)"),
        ("losses.LabelSmoothingCrossEntropy()", "layer(x, labels)"),
    ),
    *_calls(
        "import torchvision.models.resnet as resnet, torchvision.ops as ops, torchvision.transforms as transforms",
        "resnet.BasicBlock(4, 4)",
        "resnet.Bottleneck(4, 1)",
        "ops.Conv2dNormActivation(4, 4)",
        "ops.Conv2dNormActivation(4, 4, activation_layer=None)",
        "ops.Conv2dNormActivation(4, 4, activation_layer=nn.SiLU)",
        "ops.FrozenBatchNorm2d(4)",
        "ops.StochasticDepth(0.0, 'row')",
        "ops.StochasticDepth(0.5, 'row')",
        "transforms.Normalize(0.5, 0.5)",
        "transforms.Normalize(0.5, 0.5, inplace=True)",
        "transforms.functional.normalize(x, 0.5, 0.5)",
        shape=_IMAGE,
    ),
    *_calls(
        "import torchvision.ops as ops",
        "ops.box_area(x)",
        "ops.box_iou(x, second)",
        "ops.sigmoid_focal_loss(x, truth)",
        "ops.sigmoid_focal_loss(x, truth, reduction='mean')",
    ),
    *_calls(
        "import mmcv.cnn as layers, mmcv.cnn.bricks as bricks",
        "layers.ConvModule(4, 4, 1)",
        "layers.ConvModule(4, 4, 1, act_cfg=None)",
        "layers.ConvModule(4, 4, 1, norm_cfg=dict(type='BN'), act_cfg=dict(type='LeakyReLU'))",
        "layers.ConvModule(4, 4, 1, norm_cfg=dict(type='GN', num_groups=2), order=('act', 'conv', 'norm'))",
        "layers.DepthwiseSeparableConvModule(4, 4, 1)",
        "layers.Scale()",
        "layers.Swish()",
        "layers.HSwish()",
        "layers.HSigmoid()",
        "bricks.DropPath(0.5)",
        "bricks.Dropout(0.5)",
        shape=_IMAGE,
    ),
    *_calls(
        "import mmcv.cnn.bricks.transformer as layers",
        "layers.FFN(4, 8)",
        "layers.FFN(4, 8, add_identity=False)",
        "layers.MultiheadAttention(4, 2)",
        ("layers.MultiheadAttention(4, 2, batch_first=True)", "layer(x, second, third)"),
        shape=_SEQUENCE,
    ),
    *_calls(
        "import transformers.models.bert.modeling_bert as bert\n"
        "config = bert.BertConfig(vocab_size=4, hidden_size=4, num_hidden_layers=1, num_attention_heads=2)",
        "bert.BertLayer(config)",
        "bert.BertPooler(config)",
        ("bert.BertEncoder(config)", "layer(x).last_hidden_state"),
        ("bert.BertEmbeddings(config)", "layer(tokens)"),
        ("bert.BertModel(config)", "layer(tokens).last_hidden_state"),
        ("bert.BertModel(config)", "layer(inputs_embeds=x).pooler_output"),
        ("bert.BertModel(config)", "layer(tokens, token_type_ids=segments).pooler_output"),
        ("bert.BertForSequenceClassification(config)", "layer(tokens, labels=labels).loss"),
        shape=_SEQUENCE,
    ),
]
