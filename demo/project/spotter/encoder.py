from torch import nn


class ResidualBlock(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.conv = nn.Conv1d(channels, channels, kernel_size=3, padding=1)
        self.norm = nn.BatchNorm1d(channels)
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x):
        out = self.norm(self.conv(x))
        out += x
        return self.relu(out)


class Encoder(nn.Module):
    """Turns a spectrogram into one vector."""

    def __init__(self, mel_bins, channels, blocks):
        super().__init__()
        self.stem = nn.Conv1d(mel_bins, channels, kernel_size=5)
        self.blocks = nn.Sequential(*[ResidualBlock(channels) for _ in range(blocks)])
        self.project = nn.Linear(channels, 2 * channels)
        self.act = nn.ReLU()

    def forward(self, spectrogram):
        frames = self.blocks(self.stem(spectrogram))
        return self.act(self.project(frames.mean(dim=2)))
