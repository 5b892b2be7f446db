"""The flags that undo one part of BCRL.C's recipe at a time."""

ABLATIONS = {
    "nolipschitz": ["--nolipschitz"],
    "cold_start": ["--nowarm_start"],
    "no_novelty": ["--novelty=0"],
    "scalar_discriminators": ["--outputs=1"],
    "step_whitening": ["--whitening=step"],
    "spread_whitening": ["--whitening=spread"],
    "no_whitening": ["--whitening=none"],
    "spectral_heads": ["--head_kind=spectral"],
    "no_latent_penalty": ["--latent_penalty=0"],
    "no_weight_decay": ["--weight_decay=0"],
    "no_averaging": ["--averaging=0"],
    "no_ascent": ["--discriminator_steps=0", "--threshold=0"],
    "larger_set": ["--max_discriminators=8"],
}
