"""Draws speeds as bars, in SVG."""

from html import escape

COLOURS = ["#1f5fa8", "#e39b35", "#b8564b", "#7a8b99"]
LEFT, UNIT, BAR = 370, 220, 6


def draw(rows: dict[str, dict[str, float]]) -> str:
    """Each row has a speed for each name, where memcpy's is 1."""
    names = list(next(iter(rows.values())))
    pitch = BAR * len(names) + 8
    height = 44 + pitch * len(rows)
    width = LEFT + round(UNIT * max(2, *(max(row.values()) for row in rows.values()))) + 40
    parts = [f'<rect width="{width}" height="{height}" fill="#fff"/>']
    for i, name in enumerate(names):
        parts.append(
            f'<rect x="{LEFT + 90 * i}" y="6" width="10" height="10" fill="{COLOURS[i]}"/>'
        )
        parts.append(f'<text x="{LEFT + 90 * i + 14}" y="15">{name}</text>')
    for j, (label, row) in enumerate(rows.items()):
        top = 40 + pitch * j
        parts.append(
            f'<text x="{LEFT - 8}" y="{top + 16}" text-anchor="end">{escape(label)}</text>'
        )
        for i, name in enumerate(names):
            place = f'x="{LEFT}" y="{top + BAR * i}" width="{UNIT * row[name]:.0f}"'
            parts.append(f'<rect {place} height="{BAR}" fill="{COLOURS[i]}"/>')
    parts.append(f'<path d="M{LEFT + UNIT} 36V{height}" stroke="#000" stroke-dasharray="3"/>')
    parts.append(f'<text x="{LEFT + UNIT}" y="32" text-anchor="middle">memcpy</text>')
    size = f'width="{width}" height="{height}" font-family="sans-serif" font-size="11"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size}>\n' + "\n".join(parts) + "\n</svg>\n"
