from hashlib import blake2b

from postgate.domain.content import Button, Content, Span
from postgate.domain.layout import digest_of


def test_a_digest_is_of_bytes_that_no_upgrade_may_change():
    """Digests are stored, and a part whose digest differs is edited again."""
    content = Content("名\n🦊", (Span("bold", 0, 1),), (Button("Go", "go"),), streaming=True)
    shown = (
        '["名\\n🦊",[{"style":"bold","start":0,"end":1,"value":""}],'
        '[{"label":"Go","data":"go"}],null]'
    )
    assert digest_of(content) == blake2b(shown.encode(), digest_size=8).hexdigest()
