"""The models that faults are put into, each with the script that a user of the library would run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Subject:
    library: str
    name: str  # what its user calls it
    script: str
    per_kind: int = 1  # how many faults of one kind it may give


def _monai(name: str, arguments: str, shape: str = "2, 1, 32, 32", result: str = "model(images)") -> Subject:
    script = f"""import torch
from monai.networks.nets import {name}

model = {name}({arguments})
images = torch.randn({shape})
prediction = {result}
loss = torch.nn.functional.mse_loss(prediction, torch.zeros_like(prediction))
loss.backward()
"""
    return Subject("monai", name, script)


def _transformers(name: str, settings: str, inputs: str = "input_ids=tokens, labels=tokens") -> Subject:
    script = f"""import torch
from transformers import {name}

model = {name}({name}.config_class({settings})).train()
tokens, images, classes = torch.randint(4, 50, (2, 7)), torch.randn(2, 3, 32, 32), torch.tensor([0, 1])
loss = model({inputs}).loss
loss.backward()
"""
    return Subject("transformers", name, script)


def _baselines(name: str, environment: str, settings: str) -> Subject:
    script = f"""from stable_baselines3 import {name}

model = {name}("MlpPolicy", "{environment}", {settings}, seed=0)
model.learn(total_timesteps=12)
"""
    return Subject("stable_baselines3", name, script, per_kind=2)


_PLANE = "spatial_dims=2, in_channels=1, out_channels=2"
_PATCHES = "spatial_dims=2, in_channels=1, img_size=32, hidden_size=24, mlp_dim=20, num_heads=2, dropout_rate=0.1"
_LEVELS = "channels=(8, 16), attention_levels=(False, True), num_res_blocks=1, norm_num_groups=4"
_LAYERS = "hidden_size=16, intermediate_size=24, num_hidden_layers=2, num_attention_heads=2"
_TEXT = f"vocab_size=50, {_LAYERS}"
_DECODER = f"{_TEXT}, num_key_value_heads=2, pad_token_id=0"
_SEQUENCES = (
    "vocab_size=50, d_model=16, encoder_layers=1, decoder_layers=1, encoder_attention_heads=2, "
    "decoder_attention_heads=2, encoder_ffn_dim=24, decoder_ffn_dim=24"
)
_LABELLED = "input_ids=tokens, labels=classes"
_PICTURES = "pixel_values=images, labels=classes"
_ON_POLICY = "n_steps=6, policy_kwargs=dict(net_arch=[16, 16])"
_OFF_POLICY = "learning_starts=8, batch_size=5, buffer_size=50, train_freq=1, policy_kwargs=dict(net_arch=[16, 16])"

SUBJECTS = (
    _monai("UNet", f"{_PLANE}, channels=(4, 8, 16), strides=(2, 2), num_res_units=2"),
    _monai("BasicUNet", f"{_PLANE}, features=(4, 4, 8, 8, 16, 4)"),
    _monai("AttentionUnet", f"{_PLANE}, channels=(4, 8, 16), strides=(2, 2)"),
    _monai("SegResNet", f"{_PLANE}, dropout_prob=0.1, blocks_down=(1, 1), blocks_up=(1,)"),
    _monai("SegResNetDS", f"{_PLANE}, init_filters=4, blocks_down=(1, 1)"),
    _monai("DynUNet", "2, 1, 2, [3, 3, 3], [1, 2, 2], [2, 2], filters=[4, 8, 16], res_block=True"),
    _monai("VNet", _PLANE, "2, 1, 16, 16"),
    _monai("HighResNet", _PLANE, "2, 1, 8, 8"),
    _monai("DenseNet", f"{_PLANE}, init_features=8, growth_rate=4, block_config=(2, 2), dropout_prob=0.1"),
    _monai("ResNet", '"basic", [1, 1, 1, 1], [4, 8, 12, 16], spatial_dims=2, n_input_channels=1, num_classes=3'),
    _monai("SENet", '2, 1, "se_resnet_bottleneck", (1, 1, 1, 1), 1, 16, inplanes=64, num_classes=3'),
    _monai("ViT", f"{_PATCHES}, patch_size=8, num_layers=2, classification=True", result="model(images)[0]"),
    _monai("UNETR", f"{_PATCHES}, out_channels=2, feature_size=4"),
    _monai("SwinUNETR", f"{_PLANE}, feature_size=12, depths=(1, 1, 1, 1)", "1, 1, 64, 64"),
    _monai("VarAutoEncoder", "2, (1, 32, 32), 1, 6, (4, 8), (2, 2)", result="model(images)[0]"),
    _monai("AutoencoderKL", f"{_PLANE}, {_LEVELS}", "2, 1, 16, 16", "model(images)[0]"),
    _monai("DiffusionModelUNet", f"{_PLANE}, {_LEVELS}", "2, 1, 8, 8", "model(images, torch.tensor([1, 5]))"),
    _transformers("BertForSequenceClassification", _TEXT, _LABELLED),
    _transformers("RobertaForMaskedLM", _TEXT),
    _transformers("AlbertForSequenceClassification", f"{_TEXT}, embedding_size=8", _LABELLED),
    _transformers("DebertaV2ForTokenClassification", f"{_TEXT}, num_labels=50"),
    _transformers("DistilBertForSequenceClassification", "dim=16, n_layers=2, n_heads=2, hidden_dim=24", _LABELLED),
    _transformers("GPT2LMHeadModel", "vocab_size=50, n_embd=16, n_layer=2, n_head=2"),
    _transformers("BloomForCausalLM", "vocab_size=50, hidden_size=16, n_layer=2, n_head=2"),
    _transformers(
        "OPTForCausalLM", "vocab_size=50, hidden_size=16, ffn_dim=24, num_hidden_layers=2, num_attention_heads=2"
    ),
    _transformers("LlamaForCausalLM", _DECODER),
    _transformers("Gemma2ForCausalLM", f"{_DECODER}, head_dim=8"),
    _transformers(
        "T5ForConditionalGeneration",
        "d_model=16, d_kv=8, d_ff=24, num_layers=1, vocab_size=50, decoder_start_token_id=0",
    ),
    _transformers("BartForConditionalGeneration", _SEQUENCES),
    _transformers("ViTForImageClassification", f"{_LAYERS}, image_size=32, patch_size=8", _PICTURES),
    _transformers(
        "SwinForImageClassification", "image_size=32, embed_dim=8, depths=[2], num_heads=[2], window_size=4", _PICTURES
    ),
    _transformers("ResNetForImageClassification", "embedding_size=8, hidden_sizes=[8, 16], depths=[1, 2]", _PICTURES),
    _transformers("ConvNextForImageClassification", "num_stages=2, hidden_sizes=[8, 16], depths=[1, 1]", _PICTURES),
    _baselines("PPO", "Pendulum-v1", f"{_ON_POLICY}, batch_size=6, n_epochs=2"),
    _baselines("A2C", "CartPole-v1", _ON_POLICY),
    _baselines("SAC", "Pendulum-v1", _OFF_POLICY),
    _baselines("TD3", "Pendulum-v1", _OFF_POLICY),
    _baselines("DQN", "CartPole-v1", _OFF_POLICY),
)
