"""Runs a study: python launch.py -m executor=gpt,qwen content=none,true,placebo"""

from skillrc.launchers.entry import launch

if __name__ == "__main__":
    launch()
