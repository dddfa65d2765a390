"""Product numbers. UPC-A, UPC-E, EAN-8 and EAN-13 are ways to print one number, the GTIN."""

LONGEST = 14


def canonical(digits: str) -> str:
    """Leading zeros mean nothing, so every GTIN is given 13 digits, or the 14 of a carton's."""
    return digits.lstrip("0").zfill(13)


def has_check_digit(digits: str) -> bool:
    """From the right, the digits weigh 1 and 3 in turn, and their sum ends in 0."""
    codes = digits.encode()  # summing bytes is several times quicker, and a table has millions
    light = codes[::-2]
    heavy = codes[-2::-2]
    return (sum(light) + 3 * sum(heavy) - ord("0") * (len(light) + 3 * len(heavy))) % 10 == 0


def from_upc_e(digits: str) -> str:
    """UPC-E's eight digits leave out a run of zeros. The seventh tells where."""
    place = digits[6]
    if place in "012":
        body = digits[:3] + place + "0000" + digits[3:6]
    elif place == "3":
        body = digits[:4] + "00000" + digits[4:6]
    elif place == "4":
        body = digits[:5] + "00000" + digits[5]
    else:
        body = digits[:6] + "0000" + place
    return canonical(body + digits[7])
