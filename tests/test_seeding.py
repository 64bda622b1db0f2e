import secrets

from seeding import start_afresh

from fairhold.privacy.gaussian import Gaussian


def test_a_name_fixes_the_sites_secrets_and_noise(request):
    def draw():
        return secrets.token_hex(8), secrets.randbits(63), Gaussian().entropy(8)

    first = draw()
    assert set(first).isdisjoint(draw())
    start_afresh(request.config, request.node.name)
    assert draw() == first
