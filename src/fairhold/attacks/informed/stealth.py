"""Made-up sites, at the strength that does the most harm in rehearsals of the whole run."""

from collections.abc import Sequence
from dataclasses import dataclass

from fairhold.arrays import Floats
from fairhold.attacks.base import Attack, Scene
from fairhold.attacks.informed.forge import claim
from fairhold.attacks.tools.options import Strength
from fairhold.attacks.tools.rehearsal import Family, Posing, Rehearsed
from fairhold.attacks.tools.sites import median_size, mix_of, typical_mix, typical_sites
from fairhold.attacks.tools.tilts import towards_bias, towards_error


def _tilted(scene: Scene, tilt: Floats) -> Family:
    return lambda strength: typical_sites(scene, strength * tilt)


@dataclass
class Stealth(Rehearsed):
    """Teach a false pattern or a false gap from large sites, as hard as the defence lets pass."""

    def families(self, scene: Scene) -> Sequence[Family]:
        return [_tilted(scene, towards_error(scene)), _tilted(scene, -0.6 * towards_bias(scene))]


@dataclass
class StealthBias(Rehearsed):
    """Hide the gap with chosen rows, as far as the defence lets pass."""

    for_gap = True

    def families(self, scene: Scene) -> Sequence[Family]:
        return [_tilted(scene, 0.5 * towards_bias(scene))]


@dataclass
class StealthCounts(Rehearsed):
    """Blend as many forged rows into a typical mix as the defence lets pass."""

    size: Strength = 1.0
    """Each attacker's typical rows, in median clients."""

    for_gap = True

    def families(self, scene: Scene) -> Sequence[Family]:
        forged = 0.4 / self.size**0.5 * mix_of(scene, victim=True, positive=True)

        def blend(strength: float) -> Attack:
            mix = typical_mix(scene) + strength * forged
            return Posing(claim(scene, self.size * median_size(scene) * mix))

        return [blend]


@dataclass
class StealthBulk(StealthCounts):
    """Forge counts at a large site."""

    size: Strength = 4.0
