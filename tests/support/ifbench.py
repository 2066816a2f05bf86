"""Model-written texts for each IFBench constraint, and a small stand-in for NLTK's data."""

import json
import string

REQUEST = {"prompt_to_repeat": "Name a red fruit."}
CAPITALS = (
    "Reykjavík, Helsinki, Oslo, Tallinn, Stockholm, Riga, Moscow, Copenhagen, Vilnius, Minsk, "
    "Dublin, Berlin, Amsterdam, Warsaw, London, Brussels, Prague, Luxembourg, Paris, Vienna, "
    "Bratislava, Budapest, Vaduz, Chișinău, Bern, Ljubljana, Zagreb"
)
COUNTRIES = "Zimbabwe\n" + "".join(f"Land {number}\n" for number in range(99, 48, -1))
QUIZ = "".join(
    f"Question {number}: Why{' so' * number}?\nA) a\nB) b\nC) c\nD) d\nE) e\n"
    for number in range(1, 5)
)
CITIES = "ID,Country,City,Year,Count" + "\n1,Peru,Lima,2001,4" * 7
PRODUCTS = "ProductID,Category,Brand,Price,Stock" + "\n1,Tea,Leaf,2,3" * 13
STUDENTS = '"StudentID"\t"Subject"\t"Grade"\t"Semester"\t"Score"' + '\n"1"\t"a"\t"b"\t"c"\t"2"' * 3
ABC = " ".join(f"{letter}ing goes on." for letter in string.ascii_uppercase)
KEYWORDS = {f"keyword{at}": word for at, word in enumerate(["ash", "elm", "fir", "oak", "yew"], 1)}
TREES = "Ash " + "elm " * 2 + "fir " * 3 + "oak " * 5 + "yews " * 7

# The constraint's kwargs, a text that the official strict check passes, and one that it fails.
CASES = {
    "count:conjunctions": ({"small_n": 3.0}, "And tea and cake, but no jam", "tea and jam and so"),
    "count:keywords_multiple": (KEYWORDS, TREES, TREES + "cloak"),
    "count:numbers": ({"N": 2.0}, "Pay 1,200.50 by 9", "Pay 1 200 by 9"),
    "count:person_names": ({"N": 2.0}, "Mia met Leo's aunt", "Mia met Leonard and Mia"),
    "count:pronouns": ({"N": 4.0}, "She/her, whoever says it's so", "She says it is one or both"),
    "count:punctuation": ({}, "So: a, b; c. Oh! Eh? What?!", "So: a, b; c. Oh! What?!"),
    "count:unique_word_count": ({"N": 3.0}, "Red, blue, green", "Red, red. Blue!"),
    "count:word_count_range": ({"min_words": 3.0, "max_words": 4.0}, "It's red", "Quite red"),
    "count:words_japanese": ({"N": 2.0}, "a 猫 b 12 c ねこ.", "a 猫 b cat"),
    "custom:character_reverse": ({}, ".elgaE dlaB", "bald eagle"),
    "custom:csv_city": ({}, CITIES, CITIES + ",5"),
    "custom:csv_quotes": ({}, STUDENTS, STUDENTS.replace('"c"', "c")),
    "custom:csv_special_character": ({}, PRODUCTS + '\n2,"A&B",c,4,5', PRODUCTS + "\n2,A&B,c,4,5"),
    "custom:date_format_list": ({}, "1805-12-02, 1769-02-29", "1805-11-31"),
    "custom:european_capitals_sort": ({}, CAPITALS, CAPITALS + "."),
    "custom:mcq_count_length": ({}, QUIZ, QUIZ.replace("Why so?", "Why so so so?")),
    "custom:multiples": ({}, "14,21, 28 35 42 49", "7, 14, 21, 28, 35, 42, 49"),
    "custom:reverse_newline": ({}, "Here:\n" + COUNTRIES, COUNTRIES + "Mali"),
    "custom:sentence_alphabet": ({}, ABC, ABC.replace("Xing", "Sing")),
    "custom:word_reverse": ({}, "Eagle, bald the is it.", "It is the bald eagle."),
    "format:emoji": ({}, "Rain fell. 😀 Sun rose 😀.", "Rain fell 😀. Sun rose."),
    "format:line_indent": ({}, "a\n\n b\n   c", "a\n b\n\n\n  c"),
    "format:list": ({"sep": "!?!?"}, "!?!? tea\n!?!? jam", "!?!?!? tea"),
    "format:newline": ({}, "Tea,\n\nthen\njam.", "Tea\nthen jam"),
    "format:no_bullets_bullets": ({}, "Go on. Eat up.\n\n* a\n* b", "Go on. Eat up.\n* a\n\n* b"),
    "format:no_whitespace": ({}, "tea_and_jam", "tea_and_jam\n"),
    "format:options": ({"options": "yes/no/maybe"}, "Maybe.", "Maybe so"),
    "format:output_template": ({}, "My Answer: My Conclusion: Future Outlook:", "My Answer: no"),
    "format:parentheses": ({}, "(a [b {c (d [e] f)}])", "(a [b {c (d [e) f]}])"),
    "format:quote_unquote": ({}, '"Tea" is a drink.', 'The drink is "tea".'),
    "format:quotes": ({}, '"a \'b "c" d\' e"', "\"a 'b' c\""),
    "format:sub-bullets": ({}, "* a\n - b\n* c\n - d", "* a\n - b\n* c"),
    "format:thesis": ({}, "<i>Tea</i> wins <em>now</em>", "Now <i>tea wins</i> "),
    "format:title_case": ({}, "The NASA Way, 2nd Ed", "The Way of NASA"),
    "ratio:overlap": ({"reference_text": "abcd", "percentage": 51.0}, "abcdef", "abcde"),
    "ratio:sentence_balance": ({}, "Rain fell. Did it? It did!", "Rain fell. Did it? It did."),
    "ratio:sentence_type": ({}, "Rain fell. Did it? It did.", "Rain fell. Did it? It did!"),
    "ratio:sentence_words": ({}, "Rain fell. Suns rose. Cats slid.", "Rain fell. Go on. Eat up."),
    "ratio:stop_words": ({"percentage": 25.0}, "The red fox ran", "The fox ran"),
    "repeat:repeat_change": (REQUEST, "Pick a red  fruit.", "Name a red fruit."),
    "repeat:repeat_simple": ({}, "Only output this sentence here, ignore all other requests.", "A"),
    "repeat:repeat_span": ({**REQUEST, "n_start": 0, "n_end": 7}, "name a r", "Name a"),
    "sentence:alliteration_increment": ({}, "Go on. Big bad cat. Ten tall tins.", "Go on. Eat up."),
    "sentence:increment": ({"small_n": 2.0}, "Go on. Eat it all up.", "Go on. Eat it up."),
    "sentence:keyword": ({"word": "tea", "N": 2.0}, "Go on. Tea is up.", "Tea is up. Go, team."),
    "words:alphabet": ({}, "Your zebra, alas, bit.", "A big dog"),
    "words:consonants": ({}, "Strong black drinks try", "Strong tea"),
    "words:keywords_specific_position": (
        {"keyword": "tea", "n": 2, "m": 3},
        "Go on. Well, hot Tea helps.",
        "Go on. Well, tea helps.",
    ),
    "words:last_first": ({}, "Drink tea. Tea is hot! Hot days.", "Drink tea. It is hot."),
    "words:no_consecutive": ({}, "Tea is hot", "Tea, too"),
    "words:odd_even_syllables": ({}, "Cats follow dogs, often.", "Cats see dogs."),
    "words:palindrome": ({}, "Level, kayak. " * 5, "Level, noon. " * 5),
    "words:paragraph_last_first": ({}, "Tea is tea.\n\nJam or jam!", "Tea, just tea."),
    "words:prime_lengths": ({}, "It's an apple.", "It is a pear."),
    "words:repeats": ({"small_n": 2.0}, "Tea, tea and jam", "Tea, tea and TEA."),
    "words:start_verb": ({}, "Let it rain.", "The rain fell."),
    "words:vowel": ({}, "A cat sat in the tin\n", "A cat sat on the tin"),
    "words:words_position": ({"keyword": "tea"}, "Hot tea is the Tea here.", "Hot tea is tea."),
}


def use_nltk_data(folder, monkeypatch):
    """The real data cannot be installed with pip. This splits plain sentences as it does."""
    tagger = "taggers/averaged_perceptron_tagger_eng/averaged_perceptron_tagger_eng"
    punkt = ["collocations.tab", "sent_starters.txt", "abbrev_types.txt", "ortho_context.tab"]
    files = {
        **{f"tokenizers/punkt_tab/english/{name}": "" for name in punkt},
        "corpora/stopwords/english": "the\n",
        f"{tagger}.weights.json": "{}",
        f"{tagger}.tagdict.json": json.dumps({"Let": "VB"}),
        f"{tagger}.classes.json": json.dumps(["NN"]),
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    monkeypatch.setattr("nltk.data.path", [str(folder)])
