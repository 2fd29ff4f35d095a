# FDA (Yang and Soatto 2020): source images take the low-frequency amplitudes of target images, with entropy
# minimisation on the target domain.
_base_ = "source_only.py"
learner = dict(
    objectives=dict(
        source=dict(views=dict(fourier=dict(type="FourierTransfer", like="target", beta=0.01))),
        target=dict(
            type="Unsupervised",
            stream="target",
            regularizers=dict(entropy=dict(type="Entropy", weight=0.005, power=4)),
        ),
    )
)
