from torch import nn


class Classifier(nn.Module):
    def __init__(self, width, dropout=0.0):
        super().__init__()
        self.dropout = nn.Dropout(dropout, inplace=True) if dropout > 0 else nn.Identity()
        self.scores = nn.Linear(width, 3)

    def forward(self, x):
        x = x.view(x.size(0), -1)
        x = self.dropout(x)  # overwrites
        return self.scores(x)
