// The evaluation page: its rollouts' videos.

const videos = [...document.querySelectorAll("#rollout video")];

for (const video of videos) {
  const explain = () => {
    video.hidden = true;
    video.nextElementSibling.hidden = false;
  };
  video.addEventListener("error", explain);
  if (video.error) explain();
}

document.getElementById("play-both")?.addEventListener("click", () => {
  for (const video of videos.filter(({ error }) => !error)) {
    video.currentTime = 0;
    video.play();
  }
});
