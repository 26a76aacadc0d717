"""OpenAI's own client at its default settings. Prints what became of a 2 MB prompt to each model."""

import sys

import openai

client = openai.OpenAI()
for model in sys.argv[1:]:
    try:
        answer = client.chat.completions.create(
            model=model, messages=[{"role": "user", "content": "Sum this up! " + "é\n" * 700_000}]
        )
        print(answer.choices[0].message.content)
    except openai.PermissionDeniedError as error:
        print(error)
