"""Trains a keyword spotter on random spectrograms."""

import argparse

import torch
import yaml
from spotter.model import KeywordSpotter


def batches(config):
    model, size = config["model"], config["train"]["batch_size"]
    for _ in range(config["train"]["steps"]):
        spectrogram = torch.randn(size, model["mel_bins"], 50)
        yield spectrogram, torch.randint(model["speakers"], (size,)), torch.randint(model["keywords"], (size,))


def train(config):
    model = KeywordSpotter(**config["model"])
    optimizer = torch.optim.SGD(model.parameters(), lr=config["train"]["learning_rate"])
    for step, (spectrogram, speaker_ids, labels) in enumerate(batches(config)):
        loss = torch.nn.functional.cross_entropy(model(spectrogram, speaker_ids), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step}: loss {loss.item():.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", default="config.yml")
    with open(parser.parse_args().config) as file:
        train(yaml.safe_load(file))
