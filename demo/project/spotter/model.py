from torch import nn

from .encoder import Encoder


class KeywordHead(nn.Module):
    def __init__(self, width, keywords, speakers):
        super().__init__()
        self.speaker = nn.Embedding(speakers, width)
        self.dropout = nn.Dropout(0.1)
        self.scores = nn.Linear(width, keywords)

    def forward(self, features, speaker_ids):
        features += self.speaker(speaker_ids)
        return self.scores(self.dropout(features))


class KeywordSpotter(nn.Module):
    def __init__(self, mel_bins, channels, blocks, keywords, speakers):
        super().__init__()
        self.encoder = Encoder(mel_bins, channels, blocks)
        self.head = KeywordHead(2 * channels, keywords, speakers)

    def forward(self, spectrogram, speaker_ids):
        return self.head(self.encoder(spectrogram), speaker_ids)
