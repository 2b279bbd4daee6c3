"""Short commands for a household robot, full of words that sound alike."""

import numpy as np

# Alternatives are split by `|`. A word in capitals names a rule.
RULES = {
    "COMMAND": """
        FETCH the THING | FETCH the THING | FETCH the COLOUR THING | FETCH a SIZE THING
        | put the THING WHERE the PLACE | move my THING to the PLACE
        | turn the DEVICE SWITCH | turn SWITCH the DEVICE please
        | set the timer to NUMBER minutes | set the DEVICE to NUMBER | wait NUMBER seconds
        | go WAY NUMBER steps | go to room LETTER DIGIT | open door LETTER DIGIT
        | call DIGIT DIGIT DIGIT DIGIT | the code is LETTER LETTER DIGIT
        | is the THING WHERE the PLACE | ANSWER FETCH the THING
    """,
    "FETCH": "take | bring | get | find | wash | watch",
    "THING": "cap | cup | cat | hat | mat | map | pen | pin | pan | book | bag | toy | jar",
    "COLOUR": "red | green | grey | blue | black | brown | white | beige",
    "SIZE": "big | small | thin | long",
    "WHERE": "in | on | by",
    "PLACE": "bed | shed | box | chair | stair",
    "DEVICE": "light | fan | phone | heat",
    "SWITCH": "on | off | up | down",
    "WAY": "left | right | back | up | down",
    "ANSWER": "yes | no | now",
    "LETTER": "b | d | e | g | p | t | v | f | s | m | n",
    "DIGIT": "oh | one | two | three | four | five | six | seven | eight | nine",
    "NUMBER": "two | three | four | five | nine | ten | thirteen | thirty | fifteen | fifty",
}


def sample_words(generator: np.random.Generator, symbol: str = "COMMAND") -> list[str]:
    if symbol not in RULES:
        return [symbol]
    alternative = generator.choice(RULES[symbol].split("|"))
    return [word for part in alternative.split() for word in sample_words(generator, part)]


def vocabulary() -> list[str]:
    return sorted({word for rule in RULES.values() for word in rule.split() if word.islower()})
